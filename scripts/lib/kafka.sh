# shellcheck shell=bash
# Apache Kafka on loopback, run from the jars that scripts/setup fetched. The nodes are named kafka, kafka2 and kafka3.

# The quick compiler alone and the simplest collector start soonest.
KAFKA_JAVA=(java -cp "$(kafka_jars)/*" -Xmx1g -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData
  -Dorg.slf4j.simpleLogger.defaultLogLevel=warn)

# Besides its plain port, a node has one for each way of being let in.
LISTENERS=(CONTROLLER TLS MUTUAL_TLS SASL_TLS SASL_ONLY)

# kafka_create NODE...
kafka_create() {
  local node name id=0 voters=''
  for node; do
    mkdir "$TERRACE_SERVERS/$node"
    for name in port proxy.port behind_proxy.port "${LISTENERS[@]/%/.port}"; do free_port >"$TERRACE_SERVERS/$node/$name"; done
    voters+=,$((++id))@127.0.0.1:$(port_of "$node" CONTROLLER)
  done
  id=0
  for node; do
    kafka_settings "$node" $((++id)) "${voters#,}" $# >"$TERRACE_SERVERS/$node/server.properties"
    "${KAFKA_JAVA[@]}" kafka.tools.StorageTool format -t terraceAAAAAAAAAAAAAAA \
      -c "$TERRACE_SERVERS/$node/server.properties" \
      --add-scram 'SCRAM-SHA-256=[name=terrace,password=kafka-secret]' \
      --add-scram 'SCRAM-SHA-512=[name=terrace,password=kafka-secret]' \
      >"$TERRACE_SERVERS/$node/log" 2>&1 || fail_with_log "$node" "could not format its data folder"
  done
}

# kafka_settings NODE ID VOTERS NODES. Clients of the last listener are sent to a port where a test may run a proxy.
kafka_settings() {
  local name listeners
  listeners=PLAINTEXT://127.0.0.1:$(port_of "$1")
  for name in "${LISTENERS[@]}"; do listeners+=,$name://127.0.0.1:$(port_of "$1" "$name"); done
  cat "$ROOT/scripts/kafka/server.properties" - <<END

node.id=$2
controller.quorum.voters=$3
listeners=$listeners,PROXIED://127.0.0.1:$(port_of "$1" behind_proxy)
advertised.listeners=$listeners,PROXIED://127.0.0.1:$(port_of "$1" proxy)
log.dirs=$TERRACE_SERVERS/$1/data
ssl.keystore.location=$TERRACE_SERVERS/tls/server.keystore
ssl.truststore.location=$TERRACE_SERVERS/tls/ca.pem
END
  for name in default offsets.topic transaction.state.log; do echo "$name.replication.factor=$4"; done
  for name in min.insync.replicas transaction.state.log.min.isr; do echo "$name=$(($4 / 2 + 1))"; done
}

kafka_launch() {
  detach "$1" "${KAFKA_JAVA[@]}" -Djava.io.tmpdir="$TERRACE_SERVERS/$1" kafka.Kafka "$TERRACE_SERVERS/$1/server.properties"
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
  ' "127.0.0.1:$(port_of "$1")"
}

kafka_crash() { end_process "$1" KILL; }
