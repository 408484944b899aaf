package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// agentSettings are a server's for harnesses, prices and GPUs.
type agentSettings struct {
	harnesses    string
	prices, gpus []string
	maxTime      paddock.Duration
}

func (s *agentSettings) register(flags *pflag.FlagSet) {
	s.maxTime = paddock.Duration(server.DefaultGPUMaxTime)
	flags.StringVar(&s.harnesses, "harnesses", "", "a YAML `file` of coding agents, laid over the built-in catalogue")
	flags.StringArrayVar(&s.prices, "price", nil, "a price, as `NAME=AMOUNT`: cpu=0.05/h, memory=0.005/h, storage=0.1/month, gpu=2/h, egress=0.09, input=3, output:MODEL=15")
	flags.StringArrayVar(&s.gpus, "gpu", nil, "lend the NVIDIA GPU with this `number`, or all; stand-in-N rehearses leases with no device")
	flags.Var(durationFlag(&s.maxTime), "gpu-max-time", "the longest that one command may have a GPU")
}

func (s *agentSettings) apply(c *server.Config) (err error) {
	if s.harnesses != "" {
		if c.Harnesses, err = textfile.Read(s.harnesses); err != nil {
			return localError("--harnesses", err)
		}
	}
	if c.Prices, err = metering.ParsePrices(s.prices); err != nil {
		return fmt.Errorf("price: %w", err)
	}
	var present []string
	devices, _ := filepath.Glob("/dev/nvidia[0-9]*")
	for _, device := range devices {
		present = append(present, strings.TrimPrefix(device, "/dev/nvidia"))
	}
	for _, gpu := range s.gpus {
		_, notNumber := strconv.ParseUint(strings.TrimPrefix(gpu, sandbox.StandInGPUPrefix), 10, 16)
		switch {
		case gpu == "all" && len(present) > 0:
			c.GPUs = append(c.GPUs, present...)
		case gpu != "all" && notNumber != nil:
			return fmt.Errorf("gpu: %q is not a GPU's number, all, or %sN", gpu, sandbox.StandInGPUPrefix)
		case !slices.Contains(present, gpu) && !strings.HasPrefix(gpu, sandbox.StandInGPUPrefix):
			return fmt.Errorf("gpu: this host has no /dev/nvidia%s; check that `nvidia-smi` lists it", strings.Replace(gpu, "all", "0", 1))
		default:
			c.GPUs = append(c.GPUs, gpu)
		}
	}
	slices.Sort(c.GPUs)
	c.GPUs = slices.Compact(c.GPUs)
	c.GPUMaxTime = time.Duration(s.maxTime)
	return nil
}
