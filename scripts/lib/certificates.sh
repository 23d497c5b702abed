# shellcheck shell=bash
# Throwaway certificates in $TERRACE_SERVERS/tls: NAME.pem and NAME.key for an authority, the servers and a client, and
# for a stranger that the authority has not signed.

# certificate NAME SUBJECT OPTION...
certificate() {
  openssl req -config /dev/null -x509 -days 30 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$2" \
    -keyout "$1.key" -out "$1.pem" "${@:3}" 2>log || die "openssl could not make a certificate: $(<log)"
}

certificates_create() (
  mkdir -m 755 "$TERRACE_SERVERS/tls"
  cd "$TERRACE_SERVERS/tls" || exit
  certificate ca "test authority" -addext basicConstraints=critical,CA:TRUE
  certificate stranger terrace -addext basicConstraints=critical,CA:TRUE
  certificate server server -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1
  certificate client terrace -CA ca.pem -CAkey ca.key -addext extendedKeyUsage=clientAuth
  chmod 644 ./*.pem
  (umask 077 && cat server.key server.pem >server.keystore)
)
