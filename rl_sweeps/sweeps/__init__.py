"""Many runs: plan, pack, launch and status."""
