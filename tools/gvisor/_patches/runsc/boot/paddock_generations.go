package boot

import (
	"errors"
	"fmt"

	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/version"
)

// The runner's driver makes the calls in this file, and may be of a later release. So their arguments must not change.

// GenerationArgs has some files, and the names of the generations among them.
type GenerationArgs struct {
	urpc.FilePayload

	Names []string
}

// SaveReply is the result of SaveWithGenerations.
type SaveReply struct {
	// InUse names the generations that the guest and the checkpoint need.
	InUse []string
	// Failure is set if the checkpoint is incomplete. It is not returned as an error, since InUse still matters.
	Failure string
}

// checkpointFiles is the number of gVisor's own files in a checkpoint: the state, the pages' metadata and the pages.
const checkpointFiles = 3

// SaveWithGenerations writes a checkpoint, and lets the guest continue. The files are gVisor's own three, the table of
// generations, and then a writable and a read-only descriptor for each class of generation.
func (cm *containerManager) SaveWithGenerations(args *GenerationArgs, reply *SaveReply) error {
	var generations [pgalloc.GenerationClasses]pgalloc.GenerationFile
	if len(args.Names) != len(generations) || len(args.Files) != checkpointFiles+1+2*len(generations) {
		return errors.New("wrong number of files for a checkpoint")
	}
	for class, name := range args.Names {
		pair := args.Files[checkpointFiles+1+2*class:]
		generations[class] = pgalloc.GenerationFile{Name: name, Writer: pair[0], Reader: pair[1]}
	}
	// The host checks that no writable descriptor is left, as soon as it has the reply.
	defer args.FilePayload.Close()

	cm.l.k.Pause()
	defer cm.l.k.Unpause()
	err := cm.l.k.WriteGenerations(generations)
	reply.InUse = pgalloc.CloseUnusedGenerations()
	if err == nil {
		err = cm.l.save(&controlapi.SaveOpts{
			FilePayload:   urpc.FilePayload{Files: args.Files[:checkpointFiles]},
			HavePagesFile: true,
			Metadata:      statefile.CompressionLevelNone.ToMetadata(),
			Resume:        true,
			GraphEngine:   new(true),
			RunscVersion:  version.Version(),
		})
	}
	if err == nil {
		err = pgalloc.SaveGenerationTable(args.Files[checkpointFiles])
	}
	if err != nil {
		reply.Failure = err.Error()
	}
	return nil
}

// AttachGenerations precedes the restore of a checkpoint. The files are the table and then each generation.
func (cm *containerManager) AttachGenerations(args *GenerationArgs, _ *struct{}) error {
	if len(args.Files) != 1+len(args.Names) {
		return fmt.Errorf("got %d files for %d generations", len(args.Files), len(args.Names))
	}
	descriptors := map[string]int{}
	for i, name := range args.Names {
		descriptors[name] = int(args.Files[1+i].Fd())
	}
	return pgalloc.LoadGenerationTable(args.Files[0], descriptors)
}
