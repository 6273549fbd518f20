# What the recipes share. They set `root` first. macOS runs them with bash 3.2.
# shellcheck shell=bash disable=SC2034

umask 022
icon=${root:?}/crates/withy/src/web/assets/icon.svg

# refuse PROBLEM NEXT-STEP
refuse() {
  printf 'error: %s\n%s\n' "$1" "$2" >&2
  exit 2
}

# need PROGRAM PACKAGE
need() {
  command -v "$1" >/dev/null || refuse "$1 was not found" "hint: install the package $2"
}

# Sets `scratch` to a directory that goes when the script ends.
make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
}

# version_of BINARY
version_of() {
  local line
  line=$("$1" --version) && [[ $line == 'withy '* ]] ||
    refuse "$1 is not a withy that runs here" "hint: build one with \`cargo build\`"
  echo "${line#withy }"
}

# The version as dpkg and rpm want it: only with a tilde does 1.0.0-rc.1 come before 1.0.0.
package_version_of() {
  local version
  version=$(version_of "$1") || exit
  tr - '~' <<<"$version"
}

# Dates all that is packed by the last commit, so that one binary always gives the same packages.
fix_the_date() {
  SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$root" log -1 --format=%ct)} ||
    refuse "there is no commit to date the package by" "hint: set SOURCE_DATE_EPOCH"
  export SOURCE_DATE_EPOCH
}
