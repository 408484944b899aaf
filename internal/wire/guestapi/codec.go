package guestapi

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Rough sizes in memory, in bytes, of the parts of a decoded message.
const (
	messageOverhead = 48
	fieldSize       = 16
)

// limitedCodec is Connect's protobuf codec, except that it rejects a message which would take too much memory once
// decoded. A limit on the encoded size is not enough, because two bytes can decode into a struct of hundreds.
type limitedCodec struct {
	// budget is how many bytes a message's structs may take, apart from the contents of its strings and byte slices.
	budget int
}

func (limitedCodec) Name() string { return "proto" }

func (limitedCodec) Marshal(message any) ([]byte, error) {
	data, err := proto.Marshal(message.(proto.Message)) //nolint:errcheck // Generated clients pass only messages.
	if err != nil {
		return nil, fmt.Errorf("encode the request: %w", err)
	}
	return data, nil
}

func (c limitedCodec) Unmarshal(data []byte, into any) error {
	message := into.(proto.Message) //nolint:errcheck // Generated clients pass only messages.
	if subtractDecodedSize(c.budget, data, message.ProtoReflect().Descriptor()) < 0 {
		return errors.New("its reply has too many parts")
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, message); err != nil {
		return fmt.Errorf("decode the reply: %w", err)
	}
	return nil
}

// subtractDecodedSize returns what is left of budget after an estimate of an encoded message's size in memory. It stops
// as soon as the budget is negative, which also bounds its recursion. It leaves malformed input for the decoder to
// reject.
func subtractDecodedSize(budget int, data []byte, descriptor protoreflect.MessageDescriptor) int {
	fields := descriptor.Fields()
	budget -= messageOverhead + fieldSize*fields.Len()
	for len(data) > 0 && budget >= 0 {
		number, wireType, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}

		field := fields.ByNumber(number)
		switch {
		case field == nil:
			// The decoder discards unknown fields.
		case wireType == protowire.BytesType && field.Message() != nil:
			_, _, tagSize := protowire.ConsumeTag(data)
			nested, _ := protowire.ConsumeBytes(data[tagSize:])
			budget = subtractDecodedSize(budget, nested, field.Message())
		case field.IsList():
			budget -= fieldSize
		}
		data = data[size:]
	}
	return budget
}
