# shellcheck shell=bash
# A single Apache Kafka node on loopback, run from the jars that scripts/setup fetched.

# The quick compiler alone and the simplest collector start soonest.
KAFKA_JAVA=(java -cp "$(kafka_jars)/*" -Xmx1g -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData
  -Dorg.slf4j.simpleLogger.defaultLogLevel=warn)

kafka_create() {
  local folder=$TERRACE_SERVERS/kafka port controller
  mkdir "$folder"
  port=$(free_port)
  controller=$port
  while ((controller == port)); do controller=$(free_port); done
  echo "$port" >"$folder/port"
  cat "$ROOT/scripts/kafka/server.properties" - >"$folder/server.properties" <<EOF

controller.quorum.voters=1@127.0.0.1:$controller
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
log.dirs=$folder/data
EOF
  "${KAFKA_JAVA[@]}" kafka.tools.StorageTool format -t terraceAAAAAAAAAAAAAAA -c "$folder/server.properties" \
    >"$folder/log" 2>&1 || fail_with_log kafka "could not format its data folder"
}

kafka_launch() {
  detach kafka "${KAFKA_JAVA[@]}" -Djava.io.tmpdir="$TERRACE_SERVERS/kafka" \
    kafka.Kafka "$TERRACE_SERVERS/kafka/server.properties"
}

# The port opens before the broker serves, so send a Metadata request (key 3, version 4) and look for a broker in
# the answer. Kafka's own tools would cost a JVM start for each try.
kafka_answers() {
  perl -MIO::Socket::INET -e '
    $SIG{ALRM} = sub { exit 1 };
    alarm 2;
    my $broker = IO::Socket::INET->new(shift) or exit 1;
    print $broker pack("N/a*", pack("n n N n N C", 3, 4, 1, 0, 0, 0));
    read($broker, my $answer, 16) == 16 or exit 1;
    exit !unpack("x12 N", $answer);
  ' "127.0.0.1:$(port_of kafka)"
}

kafka_crash() { end_process kafka KILL; }
