package settings

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// nvidiaDevice is the path of an NVIDIA GPU's device file, without the GPU's number.
const nvidiaDevice = "/dev/nvidia"

// agentSettings cover coding agents, prices and GPUs.
type agentSettings struct {
	harnessFile string
	prices      []string
	gpus        []string
	gpuMaxTime  paddock.Duration
}

func (s *agentSettings) register(flags *pflag.FlagSet, _ *server.Config) {
	s.gpuMaxTime = paddock.Duration(server.DefaultGPUMaxTime)

	flags.StringVar(&s.harnessFile, "harnesses", "",
		"a YAML `file` of coding agents that adds to or overrides the built-in catalog")
	flags.StringArrayVar(&s.prices, "price", nil,
		"set a price, as `NAME=AMOUNT`: cpu=0.05/h, memory=0.005/h, storage=0.1/month, gpu=2/h, egress=0.09, "+
			"input=3, output:MODEL=15")
	flags.StringArrayVar(&s.gpus, "gpu", nil,
		"offer the NVIDIA GPU with this `number`, or all; stand-in-N lets you try GPU leases without a device")
	flags.Var(cmdline.Duration(&s.gpuMaxTime), "gpu-max-time", "maximum time for which one command may use a GPU")
}

func (s *agentSettings) apply(config *server.Config) error {
	var err error
	if s.harnessFile != "" {
		config.Harnesses, err = textfile.Read(s.harnessFile)
		if err != nil {
			return cmdline.LocalPathError("--harnesses", err)
		}
	}

	config.Prices, err = metering.ParsePrices(s.prices)
	if err != nil {
		return fmt.Errorf("price: %w", err)
	}

	installed := installedGPUs()
	for _, value := range s.gpus {
		selected, err := selectGPUs(value, installed)
		if err != nil {
			return fmt.Errorf("gpu: %w", err)
		}
		config.GPUs = append(config.GPUs, selected...)
	}
	slices.Sort(config.GPUs)
	config.GPUs = slices.Compact(config.GPUs)
	config.GPUMaxTime = time.Duration(s.gpuMaxTime)
	return nil
}

// installedGPUs returns the numbers of this host's NVIDIA GPUs.
func installedGPUs() []string {
	var numbers []string
	paths, _ := filepath.Glob(nvidiaDevice + "[0-9]*") // only a bad pattern fails
	for _, path := range paths {
		numbers = append(numbers, strings.TrimPrefix(path, nvidiaDevice))
	}
	return numbers
}

// selectGPUs returns the GPUs that one value of --gpu names.
func selectGPUs(value string, installed []string) ([]string, error) {
	if value == "all" {
		if len(installed) == 0 {
			return nil, missingGPUError("0")
		}
		return installed, nil
	}

	number, isStandIn := strings.CutPrefix(value, sandbox.StandInGPUPrefix)
	if _, err := strconv.ParseUint(number, 10, 16); err != nil {
		return nil, fmt.Errorf("%q is not a GPU's number, all, or %sN", value, sandbox.StandInGPUPrefix)
	}
	if !isStandIn && !slices.Contains(installed, number) {
		return nil, missingGPUError(number)
	}
	return []string{value}, nil
}

func missingGPUError(number string) error {
	return fmt.Errorf("this host has no %s%s; check that `nvidia-smi` lists the GPU", nvidiaDevice, number)
}
