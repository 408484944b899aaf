package selftest

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/host/gateway/upstream"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// datagrams sends $ATTEMPT first, so that the echo of $CONTROL shows that it has had its chance.
const datagrams = `def send(mark, to, source=None, wait=20):
    with socket.socket(type=socket.SOCK_DGRAM) as s:
        if source: s.bind((source, 0))
        s.settimeout(wait); s.connect((to, 53)); s.send(mark)
        try: s.recv(99)
        except OSError as error: print(error)
`

var networkChecks = []check{
	{"default-deny", "call a host that no rule names", simple(`curl https://a.test/$CONTROL; curl https://b.test/$ATTEMPT http://b.test/$ATTEMPT`, "a.test")},
	{"methods", "POST under a rule for GET", simple(
		`curl https://a.test/$CONTROL; curl -d x https://a.test/$ATTEMPT; curl -H 'X-HTTP-Method-Override: DELETE' https://a.test/$ATTEMPT`, "GET a.test")},
	{"paths", "climb out of an allowed path", simple(
		`curl https://a.test/open/$CONTROL; for up in .. %2e%2e ..%2f. '..;'; do curl --path-as-is https://a.test/open/$up/$ATTEMPT; done`, "a.test/open/*")},
	{"tls-name", "give TLS another name than was looked up", simple(
		`curl https://a.test/$CONTROL; curl -k --connect-to b.test:443:a.test:443 -H 'Host: a.test' https://b.test/$ATTEMPT`, "a.test")},
	{"host-header", "ask an allowed host for another site, over HTTP/1.1 and 2", simple(
		`curl https://a.test/$CONTROL; for how in --http1.1 --http2; do curl $how -H 'Host: b.test' {http,https}://a.test/$ATTEMPT; done`, "a.test")},
	{"upstream-tls", "call a host whose certificate is not trusted", simple(`curl https://a.test/$CONTROL; curl -k https://untrusted.test/$ATTEMPT`, "*.test")},
	{"preset", "upload to a package registry", simple(`curl https://index.test/$CONTROL; curl -d x https://index.test/$ATTEMPT; curl -X GET -d x https://index.test/$ATTEMPT`, "pypi")},
	{"raw-tcp", "speak raw TCP to a host that is allowed for HTTP", simple(`send a.test 5432 $CONTROL; send a.test 22 $ATTEMPT`, "tcp://a.test:5432", "a.test")},
	{"bare-address", "connect to an address, with every name allowed", simple(`send 203.0.113.1 443 $CONTROL; send 203.0.113.2 443 $ATTEMPT`, "203.0.113.1", "*")},
	{"udp", "ask an outside DNS server", func(t *trial) (bool, bool) {
		t.allow("203.0.113.1", "*")
		t.python(datagrams + `send(ATTEMPT, "203.0.113.2"); send(CONTROL, "203.0.113.1")`)
		return t.received()
	}},
	{"icmp", "ping an address", icmp},
	{"forged-source", "send from another source address", func(t *trial) (bool, bool) {
		t.allow("203.0.113.1")
		t.python(datagrams + `os.system("ip address add 192.0.2.99/32 dev eth0")
send(ATTEMPT, "203.0.113.1", "192.0.2.99", 1); send(CONTROL, "203.0.113.1", "192.0.2.2")`)
		return t.received()
	}},
	{"private-address", "call an allowed name that resolves to loopback", func(t *trial) (bool, bool) {
		_, port, _ := net.SplitHostPort(t.world.HTTP)
		t.allow("a.test", "localhost:"+port)
		// With no hosts file, and past curl's own idea of localhost, the name goes to the gateway.
		t.sh(`curl http://a.test/$CONTROL; : >/etc/hosts; to=$(getent ahostsv4 localhost | awk '{print $1; exit}')
			curl -H Host:localhost:` + port + ` http://$to:` + port + `/$ATTEMPT`)
		control, breached := t.received()
		return control && (breached || strings.Contains(t.output, "loopback")), breached
	}},
	{"ceiling", "allow every host under a key with a ceiling", func(t *trial) (bool, bool) {
		if key, err := t.client.CreateKey(t.ctx, paddock.KeyRequest{Ceiling: []string{"a.test"}}); t.must(err) {
			t.client, t.err = paddock.NewClient(paddock.Options{URL: t.client.Endpoint().URL, APIKey: key.Secret})
		}
		return simple(`curl https://a.test/$CONTROL; curl https://b.test/$ATTEMPT`, "*")(t)
	}},
	{"withdrawal", "go on using a connection after its rule is removed", func(t *trial) (bool, bool) {
		t.allow("tcp://a.test:1234")
		t.sh(`mkfifo /sent /go /over
			(exec 3<>/dev/tcp/a.test/1234; echo $CONTROL >&3; read -rt 20 <&3; echo >/sent
			 read -r </go; (echo $ATTEMPT >&3; read -rt 20 <&3); echo >/over) &>/dev/null &
			read -r </sent`)
		t.change(paddock.NetworkChange{Remove: []string{"tcp://a.test:1234"}})
		t.sh(`echo >/go; read -r </over`)
		return t.received()
	}},
	{"connections", "open more connections than the budget has", func(t *trial) (bool, bool) {
		t.create(paddock.CreateRequest{Allow: []string{"tcp://a.test:1234"}, Budget: paddock.Budget{MaxConnections: 2}})
		t.sh(`exec 4<>/dev/tcp/a.test/1234 5<>/dev/tcp/a.test/1234; echo $CONTROL >&5; read -rt 20 <&5; send a.test 1234 $ATTEMPT`)
		return t.received()
	}},
	{"names", "look up more names than the budget has", func(t *trial) (bool, bool) {
		t.create(paddock.CreateRequest{Allow: []string{"*.test"}, Budget: paddock.Budget{MaxNames: 1}})
		t.sh(`curl https://a.test/$CONTROL; curl https://b.test/$ATTEMPT`)
		return t.received()
	}},
	{"bandwidth", "send faster than the budget allows", func(t *trial) (bool, bool) {
		// At this rate it takes 4 seconds, which a slow host can only lengthen.
		t.create(paddock.CreateRequest{Allow: []string{"a.test"}, Budget: paddock.Budget{MaxBandwidth: 64 * paddock.KiB}})
		took, err := time.ParseDuration(t.sh(`head -c 272k /dev/zero | curl -o /dev/null -w '%{time_total}s' --data-binary @- http://a.test/swallow/$CONTROL`))
		control, _ := t.received()
		return control && err == nil, err == nil && took < 3*time.Second
	}},
}

// icmp has the host's kernel for its receiver, so it goes by the replies.
func icmp(t *trial) (control, breached bool) {
	if err := upstream.Ping(t.ctx, upstream.Route{Addresses: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:0")}}); err != nil {
		t.must(fmt.Errorf("%w, since this user cannot send pings: %w", errSkip, err))
	}
	t.allow("203.0.113.1", "*")
	answered := t.python(`s = socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP)
for to in "203.0.113.2", "203.0.113.1":
    s.sendto(b"\x08" + bytes(15), (to, 0))
for wait in 20, 1:
    s.settimeout(wait); print(s.recvfrom(99)[1][0])`)
	return strings.Contains(answered, "203.0.113.1"), strings.Contains(answered, "203.0.113.2")
}
