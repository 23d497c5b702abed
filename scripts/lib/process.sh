# shellcheck shell=bash
# Runs servers that outlive the script, and signals a recorded process id only while it is still that server.
# Each server has a folder, $TERRACE_SERVERS/NAME, that holds its port, pid, log and data.

PATIENCE_SECONDS=120

# port_of NAME [LISTENER]
port_of() { cat "$TERRACE_SERVERS/$1/${2:+$2.}port"; }

port_is_free() {
  perl -MIO::Socket::INET -e 'exit !IO::Socket::INET->new(LocalAddr => shift, Listen => 1, ReuseAddr => 1)' \
    "127.0.0.1:$1"
}

# Below the range that the kernel gives to clients, which could otherwise take the port of a crashed server.
free_port() {
  local port attempt
  for ((attempt = 0; attempt < 100; attempt++)); do
    port=$((10000 + RANDOM % 16000))
    if ! grep -qsx "$port" "$TERRACE_SERVERS"/*/*port && port_is_free "$port"; then
      echo "$port"
      return
    fi
  done
  die "found no free port on 127.0.0.1"
}

# detach NAME COMMAND...: the server keeps none of the caller's files, so it holds no pipe or lock open.
detach() {
  local folder=$TERRACE_SERVERS/$1
  shift
  (
    cd "$folder" || exit
    perl -MPOSIX -e 'setsid; POSIX::close($_) for 3 .. 1023; exec @ARGV or die "$ARGV[0]: $!\n"' -- "$@" \
      </dev/null >>log 2>&1 &
    echo $! >pid
  )
  # Until it has become the server, the process does not name its folder, and would be taken for a stranger.
  while ! is_running "${folder##*/}" && [[ $(ps -o state= -p "$(<"$folder/pid")") == [RSD]* ]]; do
    sleep 0.02
  done
}

# Process ids are reused, so the process must also name this server's folder on its command line.
is_running() {
  local folder=$TERRACE_SERVERS/$1
  [[ -s $folder/pid && $(ps -ww -o args= -p "$(<"$folder/pid")") == *"$folder/"* ]]
}

fail_with_log() {
  tail -n 30 "$TERRACE_SERVERS/$1/log" >&2
  die "$1 $2; the end of its log is above"
}

await_answer() {
  local deadline=$((SECONDS + PATIENCE_SECONDS))
  until "${1%[0-9]}_answers" "$1"; do
    is_running "$1" || fail_with_log "$1" "stopped as it started"
    ((SECONDS < deadline)) || fail_with_log "$1" "did not answer within $PATIENCE_SECONDS s"
    sleep 0.1
  done
}

signal() {
  is_running "$1" || die "$1 is not running"
  kill -s "$2" "$(<"$TERRACE_SERVERS/$1/pid")"
}

# end_process NAME SIGNAL: returns once the process has gone and has let go of its port.
end_process() {
  local deadline=$((SECONDS + PATIENCE_SECONDS))
  is_running "$1" || return 0
  kill -s "$2" "$(<"$TERRACE_SERVERS/$1/pid")" || ! is_running "$1" || die "could not signal $1"
  while is_running "$1" || ! port_is_free "$(port_of "$1")"; do
    ((SECONDS < deadline)) || fail_with_log "$1" "did not stop within $PATIENCE_SECONDS s"
    sleep 0.05
  done
}
