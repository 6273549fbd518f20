# shellcheck shell=bash
function withy {
  if [[ ${1-} != cd ]]; then
    command withy "$@"
    return
  fi
  shift
  local answer
  # The dot keeps a newline at the end of the path.
  answer=$(command withy cd --for-shell "$@" && echo .) || return
  answer=${answer%?.}
  if [[ -d $answer ]]; then
    builtin cd -- "$answer" || return
  else
    printf '%s\n' "$answer"
  fi
}
