// Command client is an ordinary Go program that tests run inside a sandbox.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	target := os.Args[2]
	if os.Args[1] == "websocket" {
		talk(ctx, target)
	} else {
		call(ctx, target, os.Args[1] == "grpcs")
	}
}

func talk(ctx context.Context, url string) {
	socket, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{
		CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1,
		HTTPHeader: map[string][]string{"Authorization": {"Bearer " + os.Getenv("KEY")}},
	})
	must(0, err)
	must(0, socket.Write(ctx, websocket.MessageText, []byte("héllo")))
	must(0, socket.Write(ctx, websocket.MessageBinary, []byte{0, 255, 13, 10}))
	for range 3 {
		kind, data, err := socket.Read(ctx)
		fmt.Printf("%v %q\n", kind, must(data, err))
	}
	if len(os.Args) > 3 {
		_, _, err = socket.Read(ctx)
		log.Fatal(err)
	}
	fmt.Println("closed:", socket.Close(websocket.StatusNormalClosure, ""))
}

func call(ctx context.Context, target string, secure bool) {
	transport := insecure.NewCredentials()
	if secure {
		transport = credentials.NewTLS(nil)
	}
	health := grpc_health_v1.NewHealthClient(must(grpc.NewClient(target, grpc.WithTransportCredentials(transport))))
	fmt.Println(must(health.Check(ctx, &grpc_health_v1.HealthCheckRequest{})).GetStatus())
	_, err := health.Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "none"})
	fmt.Println(status.Code(err))
	stream := must(health.Watch(ctx, &grpc_health_v1.HealthCheckRequest{Service: target}))
	for range 2 {
		fmt.Println(must(stream.Recv()).GetStatus())
	}
}
