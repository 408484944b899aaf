// Package metering defines usage, prices and quotas, and the arithmetic on them. It does no I/O, and is used by the
// server.
package metering

// GiB is the unit in which memory, storage and egress are priced.
const GiB = 1 << 30

// Amounts is a record of usage. It is part of a stored format: add fields, but never rename a key.
type Amounts struct {
	// Seconds is the time spent running.
	Seconds float64 `json:"seconds"`
	// CPU is in CPU-seconds, counted by the CPUs allocated.
	CPU float64 `json:"cpu"`
	// Memory is in GiB-seconds, counted by the memory allocated.
	Memory float64 `json:"memory"`
	// GPU is in device-seconds.
	GPU float64 `json:"gpu"`
	// Storage is in GiB-seconds.
	Storage float64 `json:"storage"`
	// Egress is in bytes.
	Egress int64   `json:"egress"`
	Tokens Tokens  `json:"tokens"`
	Cost   float64 `json:"cost"`
}

// Tokens counts a model's tokens. It is part of a stored format: add fields, but never rename a key.
type Tokens struct {
	// Input includes Cached, the part that the provider read from its cache.
	Input  int64 `json:"input"`
	Cached int64 `json:"cached"`
	Output int64 `json:"output"`
}

// Plus returns a + b, field by field.
func (a Amounts) Plus(b Amounts) Amounts { return a.addScaled(b, 1) }

// Minus returns a - b, field by field.
func (a Amounts) Minus(b Amounts) Amounts { return a.addScaled(b, -1) }

func (a Amounts) addScaled(b Amounts, factor int64) Amounts {
	scale := float64(factor)
	return Amounts{
		Seconds: a.Seconds + scale*b.Seconds,
		CPU:     a.CPU + scale*b.CPU,
		Memory:  a.Memory + scale*b.Memory,
		GPU:     a.GPU + scale*b.GPU,
		Storage: a.Storage + scale*b.Storage,
		Egress:  a.Egress + factor*b.Egress,
		Tokens: Tokens{
			Input:  a.Tokens.Input + factor*b.Tokens.Input,
			Cached: a.Tokens.Cached + factor*b.Tokens.Cached,
			Output: a.Tokens.Output + factor*b.Tokens.Output,
		},
		Cost: a.Cost + scale*b.Cost,
	}
}

// Rate is what a running sandbox uses in each second. Memory is in GiB.
type Rate struct{ CPUs, Memory, GPUs, Cost float64 }

// Over returns the usage of running at this rate for the given number of seconds.
func (r Rate) Over(seconds float64) Amounts {
	return Amounts{
		Seconds: seconds,
		CPU:     r.CPUs * seconds,
		Memory:  r.Memory * seconds,
		GPU:     r.GPUs * seconds,
		Cost:    r.Cost * seconds,
	}
}
