package e2b

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// A kernel's charts, with the few things that the native API leaves out.
type (
	chart struct {
		Type, Title string
		FigureTitle string `json:"figure_title"`
		X, Y        axis
		Series      []series
	}
	axis struct {
		paddock.Axis
		// Values are the ticks, as times where the axis has those.
		Values []any `json:"tick_values"`
	}
	series struct {
		paddock.Series
		Radii []float64
	}
)

// unitPattern finds a unit in a label, as in "Time (s)" or "Time [s]".
var unitPattern = regexp.MustCompile(`\s\(([^()]*)\)|\[([^\[\]]*)\]`)

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// figureOf has every key that a client reads, even if it is null.
func figureOf(charts []chart) output {
	if len(charts) == 1 {
		return chartOf(charts[0])
	} else if len(charts) == 0 {
		return chartOf(chart{})
	}
	return output{"type": "superchart", "title": orNull(charts[0].FigureTitle), "elements": each(charts, chartOf)}
}

func chartOf(c chart) output {
	out := output{"type": c.Type, "title": orNull(c.Title)}
	elements := []any{}
	for i, s := range c.Series {
		elements = append(elements, c.elements(s, i)...)
	}
	out["elements"] = elements
	switch c.Type {
	case "pie":
		return out
	case "box":
		out["type"] = "box_and_whisker"
	case "line", "scatter", "bar":
	default:
		out["type"] = "unknown"
		return out
	}
	c.X.describe(out, "x_")
	c.Y.describe(out, "y_")
	return out
}

func (c chart) elements(s series, index int) (all []any) {
	label := func(otherwise string) string { return cmp.Or(s.Label, fmt.Sprint(otherwise, " ", index)) }
	switch c.Type {
	case "line", "scatter":
		points := each(s.Points, func(p paddock.Point) [2]any { return [2]any{p.X, c.Y.name(p.Y)} })
		return []any{output{"label": label(map[string]string{"line": "Line", "scatter": "Dataset"}[c.Type]), "points": points}}
	case "bar":
		return each(s.Points, func(p paddock.Point) any {
			return output{"label": fmt.Sprint(p.X), "group": label("Group"), "value": p.Y}
		})
	case "box":
		return each(s.Boxes, func(b paddock.Box) any { return b })
	case "pie":
		for i, p := range s.Points[:min(len(s.Points), len(s.Radii))] {
			share, _ := p.Y.(float64)
			all = append(all, output{"label": p.X, "angle": math.Round(min(share, 1)*360e3) / 1e3, "radius": s.Radii[i]})
		}
	}
	return all
}

// name turns a place on an axis of categories back into one.
func (a axis) name(place any) any {
	if number, ok := place.(float64); ok && a.Scale == "category" {
		if i := slices.Index(a.Ticks, number); i >= 0 && i < len(a.TickLabels) {
			return a.TickLabels[i]
		}
	}
	return place
}

func (a axis) describe(out output, prefix string) {
	out[prefix+"label"], out[prefix+"unit"], out[prefix+"scale"] = orNull(a.Label), nil, a.Scale
	if match := unitPattern.FindStringSubmatch(a.Label); match != nil {
		out[prefix+"unit"] = orNull(match[1] + match[2])
	}
	if a.Scale == "category" {
		out[prefix+"scale"] = "categorical"
	}
	out[prefix+"ticks"], out[prefix+"tick_labels"] = append([]any{}, a.Values...), append([]string{}, a.TickLabels...)
}
