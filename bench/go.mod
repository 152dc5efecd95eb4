module github.com/silkpool/silkpool/bench

go 1.26.0

require (
	github.com/silkpool/silkpool v0.0.0
	github.com/valyala/fasthttp v1.80.0
	go.uber.org/goleak v1.3.0
	golang.org/x/sys v0.50.0
)

require (
	github.com/klauspost/compress v1.20.4 // indirect
	github.com/molecule-man/go-brrr v1.3.1 // indirect
	github.com/valyala/bytebufferpool v1.0.0 // indirect
	golang.org/x/net v0.64.0 // indirect
	golang.org/x/text v0.44.0 // indirect
)

replace github.com/silkpool/silkpool => ../
