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

// endpoint joins a link to the stack, and screens what comes in.
type endpoint struct {
	conn     guestnet.Conn
	screen   func(packet []byte) (pass bool)
	attached atomic.Bool
}

func (e *endpoint) Attach(dispatcher stack.NetworkDispatcher) {
	if dispatcher != nil && !e.attached.Swap(true) {
		go e.receive(dispatcher)
	}
}

func (e *endpoint) receive(dispatcher stack.NetworkDispatcher) {
	var view *buffer.View
	for {
		if view == nil {
			view = buffer.NewViewSize(guestnet.MaxPacket)
		}
		n, err := e.conn.ReadPacket(view.AsSlice())
		if err != nil {
			return
		}
		packet := view.AsSlice()[:n]
		if !e.screen(packet) {
			continue
		}
		var payload buffer.Buffer
		if n < guestnet.MTU/2 {
			payload = buffer.MakeWithData(packet) // copied, so that it does not pin a large buffer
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

func (e *endpoint) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for i, packet := range packets.AsSlice() {
		if err := e.conn.WritePacket(packet.AsSlices()); err != nil {
			return i, &tcpip.ErrClosedForSend{}
		}
	}
	return packets.Len(), nil
}

func (e *endpoint) Capabilities() stack.LinkEndpointCapabilities {
	if e.conn.VerifiesChecksums() {
		return stack.CapabilityRXChecksumOffload
	}
	return stack.CapabilityRXChecksumOffload | stack.CapabilityTXChecksumOffload
}

func (e *endpoint) IsAttached() bool                      { return e.attached.Load() }
func (*endpoint) MTU() uint32                             { return guestnet.MTU }
func (*endpoint) SetMTU(uint32)                           {}
func (*endpoint) MaxHeaderLength() uint16                 { return 0 }
func (*endpoint) LinkAddress() tcpip.LinkAddress          { return "" }
func (*endpoint) SetLinkAddress(tcpip.LinkAddress)        {}
func (*endpoint) ARPHardwareType() header.ARPHardwareType { return header.ARPHardwareNone }
func (*endpoint) AddHeader(*stack.PacketBuffer)           {}
func (*endpoint) ParseHeader(*stack.PacketBuffer) bool    { return true }
func (*endpoint) Wait()                                   {}
func (*endpoint) Close()                                  {}
func (*endpoint) SetOnCloseAction(func())                 {}
