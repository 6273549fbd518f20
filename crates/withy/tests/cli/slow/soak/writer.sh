#!/bin/sh
# Runs in a tree of the soak. See ledger.rs.
set -eu
ledger=${0%/*}
what=$1
shift

fill() { yes "$1" | head -n "$2" >"f$1${3:-}"; }

case $what in
within) # NAME LIMIT COMMAND...
  name=$1 limit=$2
  shift 2
  for slot in $(seq "$limit"); do
    exec 9>"$ledger/$name.$slot"
    # It stays a while, so that another can meet it.
    if flock -n 9; then sleep 0.1 && "$@" 9>&-; exit; fi
  done
  echo "more than $limit at once in $name" >>"$ledger/breaches"
  exit 1
  ;;
littering) # COMMAND...
  setsid sh "$0" litter &
  exec "$@"
  ;;
litter) # Withy must end it. By itself it lasts as long as the ledger.
  while [ -d "$ledger" ]; do sleep 5; done
  exit
  ;;
show) # BURIED...
  grep -Hs '' README.md f* || true
  { git grep --cached '' -- 'f*' || true; } | sed 's/^/index /'
  for number; do
    git cat-file blob "$(cat "$ledger/commit.$number"):f$number" | sed "s/^/history f$number:/"
  done
  exit
  ;;
Untracked) fill "$1" "$2" ;;
Ignored) fill "$1" "$2" .log ;;
Staged) fill "$1" "$2"; git add "f$1" ;;
Appended) printf '\n<%s>\n' "$1" >>README.md ;;
Deleted) : >"$ledger/doomed.$2"; rm "f$2" ;;
Buried)
  fill "$1" "$2"
  git add "f$1"
  git commit -qm "$1" -- "f$1"
  git rev-parse HEAD >"$ledger/commit.$1"
  git rm -q "f$1"
  git commit -qm "$1 is gone" -- "f$1"
  ;;
esac
: >"$ledger/receipts/$1"
