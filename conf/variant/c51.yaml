# @package _global_
defaults:
  - override /algo: c51
