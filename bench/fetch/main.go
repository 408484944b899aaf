// Command fetch is an HTTPS client that makes few system calls. Beside curl, it
// shows how much of a figure is the gateway's and how much the client's own.
//
//	fetch COUNT URL [ADDRESS]
//
// It gets the URL COUNT times over one connection, which goes to ADDRESS if that
// is given, and prints the seconds that each took.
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
			conn, err := new(net.Dialer).DialContext(ctx, network, append(os.Args[3:], address)[0])
			return bufferedConn{conn, bufio.NewReaderSize(conn, 1<<20)}, err
		}},
	}
	count, _ := strconv.Atoi(os.Args[1])
	times := make([]float64, count)
	buffer := make([]byte, 1<<20)
	for i := range times {
		began := time.Now()
		res, err := client.Get(os.Args[2]) //nolint:noctx // the bench has its own way to end
		if err != nil || res.StatusCode != http.StatusOK {
			log.Fatal(res, err) //nolint:gosec // it is the bench's own server
		}
		_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, res.Body, buffer)
		if err := errors.Join(err, res.Body.Close()); err != nil {
			log.Fatal(err)
		}
		times[i] = time.Since(began).Seconds()
	}
	fmt.Println(strings.Trim(fmt.Sprint(times), "[]"))
}
