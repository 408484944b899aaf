// Command fetch is an HTTPS client that makes few system calls. Comparing it with curl shows how much of a measurement
// is due to the gateway and how much to the client.
//
//	fetch COUNT URL [ADDRESS]
//
// It gets the URL COUNT times over one connection and prints the seconds that each request took. If ADDRESS is given,
// it connects there instead of to the URL's host.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func main() {
	client := http.Client{
		Transport: &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if len(os.Args) > 3 {
				address = os.Args[3]
			}
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return bufferedConn{conn, bufio.NewReaderSize(conn, 1<<20)}, err
		}},
	}

	count, _ := strconv.Atoi(os.Args[1])
	times := make([]float64, count)
	buffer := make([]byte, 1<<20)
	for i := range times {
		began := time.Now()
		res, err := client.Get(os.Args[2]) //nolint:noctx // the benchmark stops this process
		if err != nil || res.StatusCode != http.StatusOK {
			log.Fatal(res, err) //nolint:gosec // the response is from the benchmark's mock server
		}
		_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, res.Body, buffer)
		if err := errors.Join(err, res.Body.Close()); err != nil {
			log.Fatal(err)
		}
		times[i] = time.Since(began).Seconds()
	}
	fmt.Println(strings.Trim(fmt.Sprint(times), "[]"))
}
