package metering

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Prices are the operator's. The zero value makes everything free.
type Prices struct {
	// Texts are as they were given.
	Texts []string
	// each has the price of one unit of Amounts, by NAME or NAME:MODEL.
	each map[string]float64
}

var (
	timed   = []string{"cpu", "memory", "storage", "gpu"}
	tokens  = []string{"input", "cached", "output"}
	periods = map[string]float64{"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "": 3600, "h": 3600, "hour": 3600, "d": 86400, "day": 86400, "month": 730 * 3600}
)

// ParsePrices reads each as NAME=AMOUNT[/PERIOD], or for tokens NAME[:MODEL]=AMOUNT.
func ParsePrices(texts []string) (Prices, error) {
	p := Prices{Texts: texts, each: map[string]float64{}}
	for _, text := range texts {
		key, rest, _ := strings.Cut(strings.ToLower(text), "=")
		name, _, ofModel := strings.Cut(key, ":")
		number, period, hasPeriod := strings.Cut(rest, "/")
		amount, err := strconv.ParseFloat(strings.TrimLeft(number, "$€£"), 64)
		switch {
		case err != nil || !(amount >= 0) || math.IsInf(amount, 0):
			return p, fmt.Errorf("%q has no amount; write it like cpu=0.05/h", text)
		case slices.Contains(timed, key) && periods[period] > 0:
			p.each[key] = amount / periods[period]
		case slices.Contains(tokens, name) && !hasPeriod:
			p.each[key] = amount / 1e6
		case name == "egress" && !hasPeriod && !ofModel:
			p.each[key] = amount / GiB
		default:
			return p, fmt.Errorf("%q is not a price; give cpu, memory, storage or gpu by /s, /min, /h, /day or /month, egress by the GiB, "+
				"or input, cached or output by the million tokens, as in output:claude-sonnet=15", text)
		}
	}
	return p, nil
}

// IsFree reports whether nothing costs anything.
func (p Prices) IsFree() bool {
	for _, price := range p.each {
		if price > 0 {
			return false
		}
	}
	return true
}

// token takes the price for the longest start of the model's name, and how long that is. It is -1 if there is no price.
func (p Prices) token(name, model string) (price float64, length int) {
	for length = len(model); length > 0; length-- {
		if price, ok := p.each[name+":"+model[:length]]; ok {
			return price, length
		}
	}
	if price, ok := p.each[name]; ok {
		return price, 0
	}
	return 0, -1
}

// Cost returns the cost of some amounts, whose tokens are of one model.
func (p Prices) Cost(a Amounts, model string) float64 {
	model = strings.ToLower(model)
	input, _ := p.token("input", model)
	output, _ := p.token("output", model)
	cached, length := p.token("cached", model)
	if length < 0 {
		cached = input
	}
	t := a.Tokens
	return a.CPU*p.each["cpu"] + a.Memory*p.each["memory"] + a.Storage*p.each["storage"] + a.GPU*p.each["gpu"] + float64(a.Egress)*p.each["egress"] +
		float64(max(t.Input-t.Cached, 0))*input + float64(min(t.Cached, t.Input))*cached + float64(t.Output)*output
}
