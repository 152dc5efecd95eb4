package main

import (
	"bytes"
	"fmt"
	"html"
)

// The chart is a grid with one panel for each workload. Sizes are in pixels.
const (
	chartColumns = 3
	chartMargin  = 24
	chartTop     = 92
	panelWidth   = 296
	panelHeight  = 135
	labelWidth   = 62
	longestBar   = 170
	barHeight    = 14
	barPitch     = 19

	inkColor   = "#1f2328"
	faintColor = "#59636e"
)

type chart struct{ bytes.Buffer }

// drawChart returns an SVG of CPU per request. Each panel has its own scale, as
// the workloads differ a thousandfold.
func drawChart(results []result) []byte {
	rows := (len(results) + chartColumns - 1) / chartColumns
	width, height := 2*chartMargin+chartColumns*panelWidth, chartTop+rows*panelHeight
	var c chart
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="Helvetica, Arial, sans-serif">`+"\n", width, height)
	c.rect(0, 0, width, height, "#ffffff")
	c.text(chartMargin, 34, 18, "bold", inkColor, "Client CPU per request, in microseconds")
	c.text(chartMargin, 55, 12, "normal", faintColor, "Shorter is better. Medians, with 32 callers unless said. Each panel has its own scale, from zero.")
	for i, r := range results {
		c.panel(chartMargin+i%chartColumns*panelWidth, chartTop+i/chartColumns*panelHeight, r)
	}
	c.WriteString("</svg>\n")
	return c.Bytes()
}

func (c *chart) panel(x, y int, r result) {
	c.text(x, y, 13, "bold", inkColor, r.workload.title)
	var most float64
	for _, s := range r.series {
		most = max(most, s.rounds(cpuOf).median())
	}
	for i, s := range r.series {
		cpu, top := s.rounds(cpuOf).median(), y+9+i*barPitch
		length := max(int(longestBar*cpu/most+0.5), 1)
		c.text(x, top+barHeight-3, 12, "normal", faintColor, s.name)
		c.rect(x+labelWidth, top, length, barHeight, s.color)
		c.text(x+labelWidth+length+5, top+barHeight-3, 12, "normal", inkColor, number(cpu))
	}
}

func (c *chart) rect(x, y, width, height int, color string) {
	fmt.Fprintf(c, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, height, color)
}

func (c *chart) text(x, y, size int, weight, color, words string) {
	fmt.Fprintf(c, `<text x="%d" y="%d" font-size="%d" font-weight="%s" fill="%s">%s</text>`+"\n", x, y, size, weight, color, html.EscapeString(words))
}
