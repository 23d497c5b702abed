# shellcheck shell=bash
# Finds the programs that the scripts run, so that set-up and use agree on what counts as installed.

ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

has() { command -v "$1" >/dev/null; }

is_root() { ((EUID == 0)); }

# at_least MINIMUM TEXT: whether the first version number in TEXT is MINIMUM or later.
at_least() {
  [[ $2 =~ [0-9]+(\.[0-9]+)* ]] && printf '%s\n' "$1" "${BASH_REMATCH[0]}" | sort -C -t. -k1,1n -k2,2n -s
}

rust_version() { sed -n 's/^rust-version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml"; }

has_rust() { at_least "$(rust_version)" "$(cargo --version 2>/dev/null)"; }

# Selects a recent enough cargo for this process alone: the user's profile and default toolchain stay as they are.
use_rust() {
  has_rust && return
  PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
  has_rust && return
  [[ $(rustup toolchain list 2>/dev/null) == *"$(rust_version)-"* ]] || return
  RUSTUP_TOOLCHAIN=$(rust_version)
  export RUSTUP_TOOLCHAIN
  has_rust
}

# Debian keeps the server programs off the PATH, in a folder for each version. A link on the PATH is followed,
# because the other programs may have none.
postgres_programs() {
  local initdb
  for initdb in "$(command -v initdb)" /usr/lib/postgresql/*/bin/initdb /usr/pgsql-*/bin/initdb; do
    if at_least 15 "$("$initdb" --version 2>/dev/null)"; then
      dirname -- "$(readlink -f -- "$initdb")"
      return
    fi
  done
  return 1
}

# Named after the pom's content, so that a changed pom never finds old jars.
kafka_jars() {
  echo "${XDG_CACHE_HOME:-$HOME/.cache}/terrace/kafka-$(cksum <"$ROOT/scripts/kafka/pom.xml" | cut -d' ' -f1)"
}

# A virtual environment, named in the same way.
python_tools() {
  echo "${XDG_CACHE_HOME:-$HOME/.cache}/terrace/python-$(cksum <"$ROOT/benches/requirements.txt" | cut -d' ' -f1)"
}

# Programs that were taken out of a package instead of installing it.
checkers() { echo "${XDG_CACHE_HOME:-$HOME/.cache}/terrace/bin"; }

use_checkers() { PATH=$PATH:$(checkers); }
