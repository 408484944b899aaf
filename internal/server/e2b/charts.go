package e2b

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// chart is a chart as Paddock's Python kernel describes it. It has a few fields that only E2B's format needs, and that
// Paddock's own API leaves out.
type chart struct {
	Type        string   `json:"type"`
	Title       string   `json:"title"`
	FigureTitle string   `json:"figure_title"`
	X           axis     `json:"x"`
	Y           axis     `json:"y"`
	Series      []series `json:"series"`
}

type axis struct {
	paddock.Axis

	// TickValues are the same as Ticks, except that they are timestamps on an axis of times.
	TickValues []any `json:"tick_values"`
}

type series struct {
	paddock.Series

	// Radii has the radius of each slice of a pie.
	Radii []float64 `json:"radii"`
}

// unitPattern finds the unit in an axis label, as in "Time (s)" or "Time [s]".
var unitPattern = regexp.MustCompile(`\s\(([^()]*)\)|\[([^\[\]]*)\]`)

// translateFigure translates the charts of one figure. The result has every key that clients read, even if it is null.
func translateFigure(charts []chart) object {
	switch len(charts) {
	case 0:
		return translateChart(chart{})
	case 1:
		return translateChart(charts[0])
	}
	return object{
		"type":     "superchart",
		"title":    orNull(charts[0].FigureTitle),
		"elements": mapSlice(charts, translateChart),
	}
}

func translateChart(c chart) object {
	elements := []any{}
	for i, s := range c.Series {
		elements = append(elements, c.elements(s, i)...)
	}
	out := object{"type": c.Type, "title": orNull(c.Title), "elements": elements}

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
	c.X.addFields(out, "x_")
	c.Y.addFields(out, "y_")
	return out
}

// elements translates the series that has the given index in the chart.
func (c chart) elements(s series, index int) []any {
	labelOr := func(noun string) string { return cmp.Or(s.Label, fmt.Sprintf("%s %d", noun, index)) }

	switch c.Type {
	case "line":
		return []any{object{"label": labelOr("Line"), "points": c.points(s)}}
	case "scatter":
		return []any{object{"label": labelOr("Dataset"), "points": c.points(s)}}
	case "bar":
		return mapSlice(s.Points, func(p paddock.Point) any {
			return object{"label": fmt.Sprint(p.X), "group": labelOr("Group"), "value": p.Y}
		})
	case "box":
		return mapSlice(s.Boxes, func(box paddock.Box) any { return box })
	case "pie":
		return pieSlices(s)
	}
	return nil
}

func (c chart) points(s series) [][2]any {
	return mapSlice(s.Points, func(p paddock.Point) [2]any { return [2]any{p.X, c.Y.categoryAt(p.Y)} })
}

func pieSlices(s series) []any {
	var elements []any
	for i := range min(len(s.Points), len(s.Radii)) {
		share, _ := s.Points[i].Y.(float64)
		degrees := math.Round(min(share, 1)*360e3) / 1e3
		elements = append(elements, object{"label": s.Points[i].X, "angle": degrees, "radius": s.Radii[i]})
	}
	return elements
}

// categoryAt returns the category at a position on an axis of categories. On any other axis, it returns the position.
func (a axis) categoryAt(position any) any {
	number, isNumber := position.(float64)
	if !isNumber || a.Scale != "category" {
		return position
	}
	i := slices.Index(a.Ticks, number)
	if i < 0 || i >= len(a.TickLabels) {
		return position
	}
	return a.TickLabels[i]
}

// addFields adds the axis to a translated chart, under keys that begin with prefix.
func (a axis) addFields(out object, prefix string) {
	unit := ""
	if match := unitPattern.FindStringSubmatch(a.Label); match != nil {
		unit = match[1] + match[2]
	}

	out[prefix+"label"] = orNull(a.Label)
	out[prefix+"unit"] = orNull(unit)
	out[prefix+"scale"] = a.Scale
	if a.Scale == "category" {
		out[prefix+"scale"] = "categorical"
	}
	// The copies are never nil, so they are encoded as arrays.
	out[prefix+"ticks"] = append([]any{}, a.TickValues...)
	out[prefix+"tick_labels"] = append([]string{}, a.TickLabels...)
}
