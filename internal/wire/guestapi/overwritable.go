package guestapi

import (
	"context"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"syscall"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// maxProcFileSize bounds what is read of one file in the guest's /proc.
const maxProcFileSize = 8 << 20

// FindOverwritable looks in a frozen guest for a file that a process could overwrite through a descriptor or a shared
// mapping that it already has. A descriptor that only appends does not count. It returns the first such file for which
// matches is true, or "" if there is none.
//
// It reads /proc with ordinary file calls, so that it works with the guest agent of any release.
func (c *Client) FindOverwritable(ctx context.Context, matches func(file string) bool) (string, error) {
	list, err := c.Agent.Processes(ctx, &emptypb.Empty{})
	if err != nil {
		return "", fmt.Errorf("list the guest's processes: %w", err)
	}
	for _, process := range list.GetProcesses() {
		procDir := fmt.Sprint("/proc/", process.GetPid())
		file, err := c.findWritableDescriptor(ctx, procDir, matches)
		if err != nil {
			return "", fmt.Errorf("inspect the descriptors in %s: %w", procDir, err)
		}
		if file != "" {
			return file, nil
		}

		file, err = c.findWritableMapping(ctx, procDir, matches)
		if err != nil {
			return "", fmt.Errorf("inspect the mappings in %s: %w", procDir, err)
		}
		if file != "" {
			return file, nil
		}
	}
	return "", nil
}

func (c *Client) findWritableDescriptor(
	ctx context.Context, procDir string, matches func(string) bool,
) (string, error) {
	req := &guestpb.ReadDirRequest{Target: privilegedTarget(procDir + "/fd"), Depth: 1, Limit: 1000}
	for {
		page, err := c.Files.ReadDir(ctx, req)
		if err != nil {
			return "", err
		}
		for _, entry := range page.GetEntries() {
			file := string(entry.GetLinkTarget())
			if !matches(file) {
				continue
			}
			fdinfo, err := c.readProcFile(ctx, procDir+"/fdinfo/"+path.Base(string(entry.GetPath())))
			if err != nil {
				return "", err
			}
			if canOverwrite(fdinfo) {
				return file, nil
			}
		}
		if len(page.GetNext()) == 0 {
			return "", nil
		}
		req.After = page.GetNext()
	}
}

// canOverwrite reports whether a descriptor is open for writing without O_APPEND, given the text of its fdinfo file. It
// assumes so if the flags cannot be parsed.
func canOverwrite(fdinfo string) bool {
	_, rest, _ := strings.Cut(fdinfo, "flags:")
	octal, _, _ := strings.Cut(rest, "\n")
	flags, err := strconv.ParseInt(strings.TrimSpace(octal), 8, 64)
	if err != nil {
		return true
	}
	return flags&syscall.O_ACCMODE != syscall.O_RDONLY && flags&syscall.O_APPEND == 0
}

func (c *Client) findWritableMapping(ctx context.Context, procDir string, matches func(string) bool) (string, error) {
	maps, err := c.readProcFile(ctx, procDir+"/maps")
	if err != nil {
		return "", err
	}
	// Each line has the addresses, permissions, offset, device, inode and path.
	for line := range strings.Lines(maps) {
		fields, rest, isFile := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		writableAndShared := strings.Contains(fields, "w-s ") || strings.Contains(fields, "wxs ")
		if isFile && writableAndShared && matches("/"+rest) {
			return "/" + rest, nil
		}
	}
	return "", nil
}

func (c *Client) readProcFile(ctx context.Context, name string) (string, error) {
	download, err := c.Download(ctx, FilePath, &guestpb.Transfer{Target: privilegedTarget(name)})
	if err != nil {
		return "", err
	}
	defer download.Close()

	content, err := io.ReadAll(io.LimitReader(download, maxProcFileSize))
	if err != nil {
		return "", fmt.Errorf("read %s: %w", name, err)
	}
	return string(content), nil
}

func privilegedTarget(name string) *guestpb.Target {
	return &guestpb.Target{Path: []byte(name), User: "root", Privileged: true}
}
