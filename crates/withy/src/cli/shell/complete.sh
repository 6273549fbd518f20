# shellcheck shell=bash
function _withy {
  local current=${2-} word kind line
  local -a before=()
  # Bash splits `--option=value` into three words.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word == = ]] || before+=("$word")
  done
  [[ $current != = ]] || current=

  COMPREPLY=()
  {
    read -r kind
    while IFS= read -r line; do
      word=${line%%$'\t'*}
      [[ $word != *[^[:alnum:]._/-]* ]] || printf -v word %q "$word"
      COMPREPLY+=("$word")
    done
  } < <(command withy __complete --current="$current" -- ${before[@]+"${before[@]}"} 2>/dev/null)

  case $kind in
    files) compopt -o default 2>/dev/null ;;
    folders) compopt -o dirnames 2>/dev/null ;;
    programs)
      compopt -o filenames 2>/dev/null
      while IFS= read -r line; do COMPREPLY+=("$line"); done < <(compgen -c -- "$current")
      ;;
  esac
  return 0
}

# Before version 4 a function cannot request file names, so they are the fallback.
if ((BASH_VERSINFO[0] < 4)); then
  complete -o default -F _withy withy
else
  complete -F _withy withy
fi
