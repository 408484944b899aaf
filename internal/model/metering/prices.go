package metering

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Prices is the price list that the operator has set. The zero value makes everything free.
type Prices struct {
	// Texts are the prices as the operator wrote them.
	Texts []string
	// perUnit maps NAME or NAME:MODEL to the price of one unit of the matching field of Amounts.
	perUnit map[string]float64
}

var (
	pricedByTime  = []string{"cpu", "memory", "storage", "gpu"}
	pricedByToken = []string{"input", "cached", "output"}
)

// periodSeconds has the length of each period that a price can name. A price with no period is per hour.
var periodSeconds = map[string]float64{
	"s": 1, "sec": 1, "second": 1,
	"min": 60, "minute": 60,
	"": 3600, "h": 3600, "hour": 3600,
	"d": 86400, "day": 86400,
	"month": 730 * 3600,
}

// ParsePrices parses prices of the form NAME=AMOUNT[/PERIOD], or NAME[:MODEL]=AMOUNT for tokens.
func ParsePrices(texts []string) (Prices, error) {
	prices := Prices{Texts: texts, perUnit: map[string]float64{}}
	for _, text := range texts {
		if err := prices.add(text); err != nil {
			return prices, err
		}
	}
	return prices, nil
}

func (p Prices) add(text string) error {
	key, value, _ := strings.Cut(strings.ToLower(text), "=")
	name, _, hasModel := strings.Cut(key, ":")
	number, period, hasPeriod := strings.Cut(value, "/")
	amount, err := strconv.ParseFloat(strings.TrimLeft(number, "$€£"), 64)
	if err != nil || !isFiniteAndNotNegative(amount) {
		return fmt.Errorf("%q has no valid amount; write a price like cpu=0.05/h", text)
	}

	switch {
	case slices.Contains(pricedByTime, key) && periodSeconds[period] > 0:
		p.perUnit[key] = amount / periodSeconds[period]
	case slices.Contains(pricedByToken, name) && !hasPeriod:
		p.perUnit[key] = amount / 1e6
	case name == "egress" && !hasPeriod && !hasModel:
		p.perUnit[key] = amount / GiB
	default:
		return fmt.Errorf("%q is not a valid price; price cpu, memory, storage or gpu per /s, /min, /h, /day or /month, "+
			"egress per GiB, and input, cached or output per million tokens, as in output:claude-sonnet=15", text)
	}
	return nil
}

// isFiniteAndNotNegative also rejects NaN, for which every comparison is false.
func isFiniteAndNotNegative(x float64) bool { return x >= 0 && !math.IsInf(x, 0) }

// IsFree reports whether every price is zero.
func (p Prices) IsFree() bool {
	for _, price := range p.perUnit {
		if price > 0 {
			return false
		}
	}
	return true
}

// Cost returns the cost of some usage. All of its tokens are priced as tokens of the given model.
func (p Prices) Cost(used Amounts, model string) float64 {
	model = strings.ToLower(model)
	inputPrice, _ := p.tokenPrice("input", model)
	outputPrice, _ := p.tokenPrice("output", model)
	cachedPrice, ok := p.tokenPrice("cached", model)
	if !ok {
		cachedPrice = inputPrice
	}

	cached := min(used.Tokens.Cached, used.Tokens.Input)
	uncached := used.Tokens.Input - cached
	return used.CPU*p.perUnit["cpu"] +
		used.Memory*p.perUnit["memory"] +
		used.Storage*p.perUnit["storage"] +
		used.GPU*p.perUnit["gpu"] +
		float64(used.Egress)*p.perUnit["egress"] +
		float64(uncached)*inputPrice +
		float64(cached)*cachedPrice +
		float64(used.Tokens.Output)*outputPrice
}

// tokenPrice returns the price that is set for the longest prefix of the model's name, or else the price that is set
// for all models. It reports false if there is neither.
func (p Prices) tokenPrice(name, model string) (float64, bool) {
	for length := len(model); length > 0; length-- {
		if price, ok := p.perUnit[name+":"+model[:length]]; ok {
			return price, true
		}
	}
	price, ok := p.perUnit[name]
	return price, ok
}
