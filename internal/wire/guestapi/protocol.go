// Package guestapi is the host's client of the guest agent, and the few facts
// beyond protobuf that the two share. The client trusts nothing it receives.
package guestapi

import (
	"encoding/base64"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Capability is what this release's agent can do. The host keeps speaking to
// every earlier number.
//
//	1: commands, terminals, files, watches, ports, trust, notices
//	2: freezing, activity, and reading and writing the layer
//	3: running as init, and taking the time and a seed from Hello
//	4: cells and volumes
//	5: detailed entries, privileged file calls, attributes, draining watches, and commands' tags
//	6: resident commands
//	7: reading the layer in two passes, freezing file calls, finding detached jobs, and mounts for a build's steps
const Capability = 7

// TwoPassCapability is the first that has FirstPass, LastPass and SinceLastWrite.
const TwoPassCapability = 7

// What every driver gives the agent at boot.
const (
	// Program is the agent itself.
	Program = "/paddock-guest"
	// TemplateDir holds the template, read-only.
	TemplateDir = "/template"
	// LayerDir is an empty file system of the sandbox's disk size.
	LayerDir = "/layer"
	// SpoolDir is an empty file system of SpoolSize, apart from the layer so
	// that commands still have output when the disk is full.
	SpoolDir = "/spool"
	// VolumeDir, under gVisor, has a folder for each volume, named by its place from 0.
	VolumeDir = "/mnt"
	// GPUDir, in a guest that has a GPU, has its driver's libraries and tools. Under /dev it needs no folder in an image, and is in no snapshot.
	GPUDir = "/dev/gpu-driver"
	// RootDir is where the agent assembles the root.
	RootDir = "/root"
)

// What a microVM's initramfs has. From these and three disks, the agent makes the rest itself.
const (
	// Init is the agent itself.
	Init = "/init"
	// ModuleDir has kernel modules, which load in the order of their names.
	ModuleDir = "/modules"
)

// DefaultPath is the PATH of a command that is given none.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Limits that the agent applies and the host relies on.
const (
	// SpoolSize is how much output a sandbox keeps in all.
	SpoolSize = 256 << 20
	// StreamSize is how much of one stream of one command is kept.
	StreamSize = 64 << 20
	// MaxRunning is how many commands may run at once, beside background ones.
	MaxRunning = 256
	// MaxFinished is how many ended commands are remembered.
	MaxFinished = 256
	// MaxContexts is how many a sandbox may have.
	MaxContexts = 64
	// MaxCellText is how much of what a cell prints is kept.
	MaxCellText = 8 << 20
	// MaxCellResults is how much of its results.
	MaxCellResults = 24 << 20
)

// The routes for bodies. They skip protobuf so that no byte is copied twice.
const (
	FilePath    = "/file"
	ArchivePath = "/archive"
	// PortPath, with ?port=, upgrades to a connection to that port within the guest.
	PortPath = "/port"
	// LayerPath is the writable layer, as a stream of package layer. GET takes ?id=, ?base= and ?pass=.
	LayerPath = "/layer"
	// UnchangedTrailer follows a first pass that found every file as the base has it, so that no last pass is needed.
	UnchangedTrailer = "Paddock-Unchanged"
	// SizeHeader is the size of the whole file, where that is known.
	SizeHeader     = "Paddock-Size"
	transferHeader = "Paddock-Transfer"
)

// ParseTransfer reads the description of a body from its request.
func ParseTransfer(r *http.Request) (*guestpb.Transfer, error) {
	var t guestpb.Transfer
	raw, err := base64.StdEncoding.DecodeString(r.Header.Get(transferHeader))
	if err != nil || proto.Unmarshal(raw, &t) != nil {
		return nil, errdefs.New(errdefs.Invalid, "the transfer is malformed")
	}
	return &t, nil
}
