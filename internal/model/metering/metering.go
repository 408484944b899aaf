// Package metering holds the plain types and rules of usage, prices and quotas.
package metering

// GiB is the unit of memory, storage and priced egress.
const GiB = 1 << 30

// Amounts is what has been used. It is part of a stored format: add, but never rename.
type Amounts struct {
	// Seconds is time spent running. CPU, Memory and GPU are that by the CPUs, GiB and devices held.
	Seconds float64 `json:"seconds"`
	CPU     float64 `json:"cpu"`
	Memory  float64 `json:"memory"`
	GPU     float64 `json:"gpu"`
	// Storage is in GiB-seconds, and Egress in bytes.
	Storage float64 `json:"storage"`
	Egress  int64   `json:"egress"`
	Tokens  Tokens  `json:"tokens"`
	Cost    float64 `json:"cost"`
}

// Tokens counts a model's tokens. It is part of a stored format: add fields, but never rename a key.
type Tokens struct {
	// Input includes Cached, the part that the provider read from its cache.
	Input  int64 `json:"input"`
	Cached int64 `json:"cached"`
	Output int64 `json:"output"`
}

// Plus returns the sum.
func (a Amounts) Plus(b Amounts) Amounts { return a.with(b, 1) }

// Minus returns the difference.
func (a Amounts) Minus(b Amounts) Amounts { return a.with(b, -1) }

func (a Amounts) with(b Amounts, sign int64) Amounts {
	f := float64(sign)
	x := a.Tokens
	y := b.Tokens
	return Amounts{
		Seconds: a.Seconds + f*b.Seconds, CPU: a.CPU + f*b.CPU, Memory: a.Memory + f*b.Memory, GPU: a.GPU + f*b.GPU,
		Storage: a.Storage + f*b.Storage, Egress: a.Egress + sign*b.Egress, Cost: a.Cost + f*b.Cost,
		Tokens: Tokens{Input: x.Input + sign*y.Input, Cached: x.Cached + sign*y.Cached, Output: x.Output + sign*y.Output},
	}
}

// Rate is what a running sandbox uses each second.
type Rate struct{ CPUs, Memory, GPUs, Cost float64 }

// Over returns what it comes to in some seconds.
func (r Rate) Over(seconds float64) Amounts {
	return Amounts{Seconds: seconds, CPU: r.CPUs * seconds, Memory: r.Memory * seconds, GPU: r.GPUs * seconds, Cost: r.Cost * seconds}
}
