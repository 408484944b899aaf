package guestapi

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// wary is protobuf that refuses a message which would swell in memory. Two bytes on the wire can be a record of hundreds.
type wary struct {
	// room is how much a message's records may take, beside their text.
	room int
}

func (wary) Name() string { return "proto" }

func (wary) Marshal(message any) ([]byte, error) { return proto.Marshal(message.(proto.Message)) } //nolint:errcheck // the clients are generated

func (w wary) Unmarshal(data []byte, into any) error {
	message := into.(proto.Message) //nolint:errcheck // as above
	if spend(w.room, data, message.ProtoReflect().Descriptor()) < 0 {
		return errors.New("its reply has too many parts")
	}
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, message)
}

// spend takes about what Go would need for a message from room, and stops when that has run out.
// It leaves what is malformed for the decoder to refuse. No message of the guest's contains its own kind.
func spend(room int, data []byte, kind protoreflect.MessageDescriptor) int {
	const record, slot = 48, 16
	fields := kind.Fields()
	for room -= record + slot*fields.Len(); len(data) > 0 && room >= 0; {
		number, wire, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if field := fields.ByNumber(number); field != nil && wire == protowire.BytesType && field.Message() != nil {
			_, _, tag := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tag:])
			room = spend(room, inner, field.Message())
		} else if field != nil && field.IsList() {
			room -= slot
		}
		data = data[size:]
	}
	return room
}
