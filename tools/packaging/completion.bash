# shellcheck shell=bash
# Completion for rdmafs and rdmafs-brick. It takes commands, flags and options from --help.

_rdmafs() {
  local word help choices commands=("$1") current=$2 previous=$3
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    "${commands[@]}" --help 2>/dev/null | grep -qF "  ${1##*/} ${commands[*]:1}${commands[1]:+ }$word " || break
    commands+=("$word")
  done
  help=$("${commands[@]}" --help 2>/dev/null)
  if [[ $previous == -o ]]; then
    choices=$("$1" --help | sed -nE 's/^  ([a-z][a-z.-]+): .*/\1=/p')
    mapfile -t COMPREPLY < <(compgen -P "${current%"${current##*,}"}" -W "$choices" -- "${current##*,}")
    compopt -o nospace 2>/dev/null
    return
  elif [[ $current == -* ]]; then
    choices=$(grep -oE '^  -[a-z,-]+' <<<"$help" | tr , ' ')
  elif ((${#commands[@]} == COMP_CWORD)); then
    choices=$(sed -nE 's/^  rdmafs (volume |subvolume |key |trash )?([a-z-]+)  .*/\2/p' <<<"$help")
  fi
  mapfile -t COMPREPLY < <(compgen -W "${choices:-}" -- "$current")
}

complete -o default -F _rdmafs rdmafs rdmafs-brick
