#compdef withy
function _withy {
  local -a answer described
  local line
  answer=("${(@f)$(command withy __complete --current="${(Q)PREFIX}" -- "${(@Q)words[2,CURRENT-1]}" 2>/dev/null)}")
  [[ $answer[1] == words ]] || compset -P 1 '--*='
  case $answer[1] in
    files) _files ;;
    folders) _files -/ ;;
    programs) _command_names -e ;;
    words)
      for line in "${(@)answer[2,-1]}"; do
        described+=("${${${line%%$'\t'*}//\\/\\\\}//:/\\:}:${line#*$'\t'}")
      done
      _describe withy described
      ;;
  esac
}

if [[ ${funcstack[1]-} == _withy ]]; then
  _withy "$@"
elif (($+functions[compdef])); then
  compdef _withy withy
fi
