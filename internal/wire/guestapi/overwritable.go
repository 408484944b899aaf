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

// maxProcFile bounds what is read of one file of the guest's /proc.
const maxProcFile = 8 << 20

// FindOverwritable returns a matching file that a process of a frozen guest could overwrite through a descriptor or a
// shared mapping that it already has, or "" if there is none. A descriptor that only appends overwrites nothing.
// It reads /proc with ordinary file calls, so it works with the agent in any checkpoint.
func (c *Client) FindOverwritable(ctx context.Context, matches func(file string) bool) (string, error) {
	list, err := c.Agent.Processes(ctx, &emptypb.Empty{})
	if err != nil {
		return "", fmt.Errorf("listing the guest's processes: %w", err)
	}
	for _, process := range list.GetProcesses() {
		dir := fmt.Sprint("/proc/", process.GetPid())
		for _, find := range []func(context.Context, string, func(string) bool) (string, error){c.findDescriptor, c.findMapping} {
			file, err := find(ctx, dir, matches)
			if err != nil {
				return "", fmt.Errorf("looking into %s: %w", dir, err)
			}
			if file != "" {
				return file, nil
			}
		}
	}
	return "", nil
}

func (c *Client) findDescriptor(ctx context.Context, dir string, matches func(string) bool) (string, error) {
	req := &guestpb.ReadDirRequest{Target: privileged(dir + "/fd"), Depth: 1, Limit: 1000}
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
			info, err := c.readProc(ctx, dir+"/fdinfo/"+path.Base(string(entry.GetPath())))
			if err != nil {
				return "", err
			}
			if overwrites(info) {
				return file, nil
			}
		}
		if len(page.GetNext()) == 0 {
			return "", nil
		}
		req.After = page.GetNext()
	}
}

// overwrites takes the text of a descriptor's fdinfo. Flags that cannot be read count as the worse case.
func overwrites(info string) bool {
	_, rest, _ := strings.Cut(info, "flags:")
	octal, _, _ := strings.Cut(rest, "\n")
	flags, err := strconv.ParseInt(strings.TrimSpace(octal), 8, 64)
	return err != nil || flags&syscall.O_ACCMODE != syscall.O_RDONLY && flags&syscall.O_APPEND == 0
}

func (c *Client) findMapping(ctx context.Context, dir string, matches func(string) bool) (string, error) {
	maps, err := c.readProc(ctx, dir+"/maps")
	if err != nil {
		return "", err
	}
	// A line is: addresses, permissions, offset, device, inode and path.
	for line := range strings.Lines(maps) {
		fields, rest, isFile := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		writableAndShared := strings.Contains(fields, "w-s ") || strings.Contains(fields, "wxs ")
		if isFile && writableAndShared && matches("/"+rest) {
			return "/" + rest, nil
		}
	}
	return "", nil
}

func (c *Client) readProc(ctx context.Context, name string) (string, error) {
	download, err := c.Download(ctx, FilePath, &guestpb.Transfer{Target: privileged(name)})
	if err != nil {
		return "", err
	}
	defer download.Close()
	content, err := io.ReadAll(io.LimitReader(download, maxProcFile))
	return string(content), err
}

func privileged(name string) *guestpb.Target {
	return &guestpb.Target{Path: []byte(name), User: "root", Privileged: true}
}
