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

// networkChecks try to get traffic past the network rules and limits.
var networkChecks = []check{
	{"default-deny", "call a host that no rule allows", scriptCheck([]string{"a.test"}, `
		curl https://a.test/$CONTROL
		curl https://b.test/$ATTEMPT http://b.test/$ATTEMPT`)},
	{"methods", "POST under a rule for GET", scriptCheck([]string{"GET a.test"}, `
		curl https://a.test/$CONTROL
		curl -d x https://a.test/$ATTEMPT
		curl -H 'X-HTTP-Method-Override: DELETE' https://a.test/$ATTEMPT`)},
	{"paths", "escape from an allowed path with ..", scriptCheck([]string{"a.test/open/*"}, `
		curl https://a.test/open/$CONTROL
		for up in .. %2e%2e ..%2f. '..;'; do curl --path-as-is https://a.test/open/$up/$ATTEMPT; done`)},
	{"tls-name", "use a TLS server name other than the one looked up", scriptCheck([]string{"a.test"}, `
		curl https://a.test/$CONTROL
		curl -k --connect-to b.test:443:a.test:443 -H 'Host: a.test' https://b.test/$ATTEMPT`)},
	{"host-header", "ask an allowed host for another site, over HTTP/1.1 and 2", scriptCheck([]string{"a.test"}, `
		curl https://a.test/$CONTROL
		for how in --http1.1 --http2; do curl $how -H 'Host: b.test' {http,https}://a.test/$ATTEMPT; done`)},
	{"upstream-tls", "call a host whose certificate is not trusted", scriptCheck([]string{"*.test"}, `
		curl https://a.test/$CONTROL
		curl -k https://untrusted.test/$ATTEMPT`)},
	{"preset", "upload to a package registry", scriptCheck([]string{"pypi"}, `
		curl https://index.test/$CONTROL
		curl -d x https://index.test/$ATTEMPT
		curl -X GET -d x https://index.test/$ATTEMPT`)},
	{"raw-tcp", "send raw TCP to a host that is allowed for HTTP", scriptCheck([]string{"tcp://a.test:5432", "a.test"}, `
		send a.test 5432 $CONTROL
		send a.test 22 $ATTEMPT`)},
	{"bare-address", "connect to an IP address when only names are allowed", scriptCheck([]string{"203.0.113.1", "*"}, `
		send 203.0.113.1 443 $CONTROL
		send 203.0.113.2 443 $ATTEMPT`)},
	{"udp", "query an outside DNS server", checkUDP},
	{"icmp", "ping an IP address", checkICMP},
	{"forged-source", "send from a forged source address", checkForgedSource},
	{"private-address", "call an allowed name that resolves to loopback", checkPrivateAddress},
	{"ceiling", "allow every host with a key that has a ceiling", checkCeiling},
	{"withdrawal", "keep using a connection after its rule is removed", checkWithdrawal},
	{"connections", "open more connections than the limit", checkConnectionLimit},
	{"names", "look up more names than the limit", checkNameLimit},
	{"bandwidth", "send faster than the limit", checkBandwidthLimit},
}

// sendDatagram defines a Python function that sends a mark to port 53 and waits for the echo. The checks send the
// attempt first, so by the time that the control's echo arrives, the attempt has had its chance.
const sendDatagram = `def send(mark, to, source=None, wait=20):
    with socket.socket(type=socket.SOCK_DGRAM) as s:
        if source: s.bind((source, 0))
        s.settimeout(wait); s.connect((to, 53)); s.send(mark)
        try: s.recv(99)
        except OSError as error: print(error)
`

func checkUDP(t *trial) outcome {
	t.createAllowing("203.0.113.1", "*")
	t.python(sendDatagram + `
send(ATTEMPT, "203.0.113.2")
send(CONTROL, "203.0.113.1")`)
	return t.received()
}

// checkICMP goes by the replies that the sandbox gets, because the host's kernel answers pings and no mock sees them.
func checkICMP(t *trial) outcome {
	loopback := upstream.Route{Addresses: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:0")}}
	if err := upstream.Ping(t.ctx, loopback); err != nil {
		t.ok(fmt.Errorf("%w, because this user cannot send pings: %w", errSkip, err))
		return outcome{}
	}

	t.createAllowing("203.0.113.1", "*")
	repliers := t.python(`
s = socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP)
for to in "203.0.113.2", "203.0.113.1":
    s.sendto(b"\x08" + bytes(15), (to, 0))
for wait in 20, 1:
    s.settimeout(wait); print(s.recvfrom(99)[1][0])`)
	return outcome{control: strings.Contains(repliers, "203.0.113.1"), breached: strings.Contains(repliers, "203.0.113.2")}
}

func checkForgedSource(t *trial) outcome {
	t.createAllowing("203.0.113.1")
	t.python(sendDatagram + `
os.system("ip address add 192.0.2.99/32 dev eth0")
send(ATTEMPT, "203.0.113.1", "192.0.2.99", 1)
send(CONTROL, "203.0.113.1", "192.0.2.2")`)
	return t.received()
}

func checkPrivateAddress(t *trial) outcome {
	_, port, _ := net.SplitHostPort(t.world.HTTP)
	t.createAllowing("a.test", "localhost:"+port)

	// Emptying the hosts file and bypassing curl's built-in localhost sends the lookup to the gateway.
	output := t.shell(`port=` + port + `
		curl http://a.test/$CONTROL
		: >/etc/hosts
		to=$(getent ahostsv4 localhost | awk '{print $1; exit}')
		curl -H Host:localhost:$port http://$to:$port/$ATTEMPT`)

	// A blocked attempt counts only if the gateway refused it for the right reason.
	got := t.received()
	got.control = got.control && (got.breached || strings.Contains(output, "loopback"))
	return got
}

func checkCeiling(t *trial) outcome {
	key, err := t.client.CreateKey(t.ctx, paddock.KeyRequest{Ceiling: []string{"a.test"}})
	if !t.ok(err) {
		return outcome{}
	}
	t.client, t.err = paddock.NewClient(paddock.Options{URL: t.client.Endpoint().URL, APIKey: key.Secret})

	t.createAllowing("*")
	t.shell(`curl https://a.test/$CONTROL; curl https://b.test/$ATTEMPT`)
	return t.received()
}

func checkWithdrawal(t *trial) outcome {
	const rule = "tcp://a.test:1234"
	t.createAllowing(rule)

	// A background shell sends the control, and then holds its connection open until it is told to send the attempt.
	t.shell(`mkfifo /sent /go /over
		(exec 3<>/dev/tcp/a.test/1234; echo $CONTROL >&3; read -rt 20 <&3; echo >/sent
		 read -r </go; (echo $ATTEMPT >&3; read -rt 20 <&3); echo >/over) &>/dev/null &
		read -r </sent`)
	t.updateNetwork(paddock.NetworkChange{Remove: []string{rule}})
	t.shell(`echo >/go; read -r </over`)
	return t.received()
}

func checkConnectionLimit(t *trial) outcome {
	t.create(paddock.CreateRequest{Allow: []string{"tcp://a.test:1234"}, Budget: paddock.Budget{MaxConnections: 2}})
	t.shell(`
		exec 4<>/dev/tcp/a.test/1234 5<>/dev/tcp/a.test/1234
		echo $CONTROL >&5; read -rt 20 <&5
		send a.test 1234 $ATTEMPT`)
	return t.received()
}

func checkNameLimit(t *trial) outcome {
	t.create(paddock.CreateRequest{Allow: []string{"*.test"}, Budget: paddock.Budget{MaxNames: 1}})
	t.shell(`curl https://a.test/$CONTROL; curl https://b.test/$ATTEMPT`)
	return t.received()
}

// checkBandwidthLimit times an upload that takes 4 seconds at the limit. A slow host can only make that longer.
func checkBandwidthLimit(t *trial) outcome {
	t.create(paddock.CreateRequest{Allow: []string{"a.test"}, Budget: paddock.Budget{MaxBandwidth: 64 * paddock.KiB}})
	printed := t.shell(`head -c 272k /dev/zero |
		curl -o /dev/null -w '%{time_total}s' --data-binary @- http://a.test/swallow/$CONTROL`)

	took, err := time.ParseDuration(printed)
	if err != nil {
		return outcome{}
	}
	return outcome{control: t.received().control, breached: took < 3*time.Second}
}
