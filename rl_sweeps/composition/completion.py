"""Tab completion, set up as Hydra's is: `eval "$(rl-sweeps run -sc install=bash)"`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

from rl_sweeps.composition.catalogue import ALL_GROUPS
from rl_sweeps.composition.draft import Draft
from rl_sweeps.composition.ranges import TuneSettings
from rl_sweeps.composition.request import Request, Sources
from rl_sweeps.composition.tree import lookup
from rl_sweeps.config.launch import LAUNCHERS, LaunchSettings
from rl_sweeps.config.validation import fields_of
from rl_sweeps.errors import UserError

# Hydra's own script answers only for files that contain `@hydra.main`.
BASH = """_rl_sweeps() {
    local line=${COMP_LINE:0:$COMP_POINT} words ask
    read -ra words <<< "$line"
    case "${words[0]##*/} ${words[1]##*/}" in
        "rl-sweeps "*) ask=("${words[0]}" run) ;;
        python*" launch.py") ask=("${words[0]}" "${words[1]}") ;;
        *) return ;;
    esac
    COMPREPLY=($(COMP_LINE=$line "${ask[@]}" -sc query=bash 2> /dev/null))
    local word=${line##* }
    if [[ $word == *=* && $COMP_WORDBREAKS == *=* ]]; then COMPREPLY=("${COMPREPLY[@]#*=}"); fi
}
complete -o nospace -o default -F _rl_sweeps rl-sweeps python python3
"""
FISH = """complete -c rl-sweeps -a '(COMP_LINE=(commandline -cp) rl-sweeps run -sc query=fish)'
complete -c python -n 'string match -q "*launch.py" -- (commandline -opc)[2]' \\
    -a '(COMP_LINE=(commandline -cp) python (commandline -opc)[2] -sc query=fish)'
"""
SCRIPTS = {
    "install=bash": BASH,
    "install=zsh": BASH,  # after `autoload -Uz bashcompinit && bashcompinit`, as for Hydra
    "install=fish": FISH,
    "uninstall=bash": "complete -r rl-sweeps python python3; unset -f _rl_sweeps\n",
    "uninstall=zsh": "compdef -d rl-sweeps python python3; unset -f _rl_sweeps\n",
    "uninstall=fish": "complete -e -c rl-sweeps; complete -e -c python\n",
}


def candidates(word: str, earlier: Iterable[str], sources: Sources) -> list[str]:
    """The options and fields that fit the overrides so far."""
    request = Request([], sources, multirun=True)
    with suppress(UserError):  # A line that is still being written need not be right.
        request = Request(list(earlier), sources, multirun=True)
    known = Draft.of(request.composed, []).fields | fields_of(LaunchSettings)
    known |= fields_of(TuneSettings, "tune.")
    kind = lookup(request.composed.settings, "hydra.launcher.kind", None)
    known |= fields_of(LAUNCHERS.get(kind, LAUNCHERS["slurm"]), "hydra.launcher.")
    key = word.lstrip("+~").partition("=")[0]
    if "=" not in word:
        start = word.removesuffix(key)
        found = [f"{start}{name}=" for name in (*ALL_GROUPS, *known)]
    else:
        start = word[: max(word.rfind("="), word.rfind(",")) + 1]
        values = _literals(known[key].annotation) if key in known else []
        found = [f"{start}{value}" for value in request.catalogue.options(key) or values]
    return sorted({each for each in found if each.startswith(word)})


def _literals(annotation: Any) -> list[str]:
    if annotation is bool:
        return ["true", "false"]
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [value for part in get_args(annotation) for value in _literals(part)]
