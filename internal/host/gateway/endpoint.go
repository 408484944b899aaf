package gateway

import (
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// linkEndpoint implements stack.LinkEndpoint on top of the link to the guest.
type linkEndpoint struct {
	link guestnet.Conn
	// filter reports whether an incoming packet may enter the stack.
	filter   func(packet []byte) (deliver bool)
	attached atomic.Bool
}

func (e *linkEndpoint) Attach(dispatcher stack.NetworkDispatcher) {
	if dispatcher != nil && !e.attached.Swap(true) {
		go e.readPackets(dispatcher)
	}
}

// readPackets delivers packets to the stack until the link closes.
func (e *linkEndpoint) readPackets(dispatcher stack.NetworkDispatcher) {
	var view *buffer.View
	for {
		if view == nil {
			view = buffer.NewViewSize(guestnet.MaxPacket)
		}
		n, err := e.link.ReadPacket(view.AsSlice())
		if err != nil {
			return
		}
		packet := view.AsSlice()[:n]
		if !e.filter(packet) {
			continue
		}

		// A small packet is copied, so that it does not keep a large buffer alive. A large packet takes the buffer over.
		var payload buffer.Buffer
		if n < guestnet.MTU/2 {
			payload = buffer.MakeWithData(packet)
		} else {
			view.CapLength(n)
			payload = buffer.MakeWithView(view)
			view = nil
		}

		in := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: payload})
		in.RXChecksumValidated = true
		dispatcher.DeliverNetworkPacket(ipv4.ProtocolNumber, in)
		in.DecRef()
	}
}

func (e *linkEndpoint) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for i, packet := range packets.AsSlice() {
		if err := e.link.WritePacket(packet.AsSlices()); err != nil {
			return i, &tcpip.ErrClosedForSend{}
		}
	}
	return packets.Len(), nil
}

// Capabilities skips checksums where it can, because the link is a local socket and corrupts nothing.
func (e *linkEndpoint) Capabilities() stack.LinkEndpointCapabilities {
	if e.link.VerifiesChecksums() {
		return stack.CapabilityRXChecksumOffload
	}
	return stack.CapabilityRXChecksumOffload | stack.CapabilityTXChecksumOffload
}

func (e *linkEndpoint) IsAttached() bool                      { return e.attached.Load() }
func (*linkEndpoint) MTU() uint32                             { return guestnet.MTU }
func (*linkEndpoint) SetMTU(uint32)                           {}
func (*linkEndpoint) MaxHeaderLength() uint16                 { return 0 }
func (*linkEndpoint) LinkAddress() tcpip.LinkAddress          { return "" }
func (*linkEndpoint) SetLinkAddress(tcpip.LinkAddress)        {}
func (*linkEndpoint) ARPHardwareType() header.ARPHardwareType { return header.ARPHardwareNone }
func (*linkEndpoint) AddHeader(*stack.PacketBuffer)           {}
func (*linkEndpoint) ParseHeader(*stack.PacketBuffer) bool    { return true }
func (*linkEndpoint) Wait()                                   {}
func (*linkEndpoint) Close()                                  {}
func (*linkEndpoint) SetOnCloseAction(func())                 {}
