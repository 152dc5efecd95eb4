// Package doccheck keeps the documentation true to the code.
package doccheck

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	root   = "../../.."
	module = "github.com/silkpool/silkpool"
)

var (
	goBlock     = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^a-z0-9_ -]`)

	// importable is what a snippet may use without an import of its own.
	importable = strings.Fields(`bytes context crypto/tls crypto/x509 errors fmt io log log/slog net net/http
		net/http/httptrace net/netip net/url os strings sync sync/atomic time
		go.opentelemetry.io/otel go.opentelemetry.io/otel/metric go.opentelemetry.io/otel/trace
		go.opentelemetry.io/otel/propagation go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp ` +
		module + " " + module + "/drain " + module + "/proxy " + module + "/otelx " + module + "/pool " + module + "/silkpooltest")
)

// pages maps the path of each Markdown page to its text.
func pages(t *testing.T) map[string]string {
	names, _ := filepath.Glob(root + "/docs/*.md")
	texts := map[string]string{}
	for _, name := range append(names, root+"/README.md", root+"/CHANGELOG.md", root+"/CONTRIBUTING.md", root+"/SECURITY.md") {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[name] = string(text)
	}
	return texts
}

// TestSnippetsCompile builds each Go block, a list of declarations, as a package
// that an overlay places inside the module.
func TestSnippetsCompile(t *testing.T) {
	dir := t.TempDir()
	overlay := map[string]string{}
	args := []string{"build", "-overlay", filepath.Join(dir, "overlay.json")}
	for page, text := range pages(t) {
		if filepath.Base(page) == "sdks.md" {
			continue // its code needs the SDKs, so compat_test/sdk checks it
		}
		for i, block := range goBlock.FindAllStringSubmatch(text, -1) {
			if strings.Contains(block[1], "otel/exporters/prometheus") {
				continue // it needs the exporter, so compat_test/alerts checks it
			}
			name := fmt.Sprintf("%s%d", strings.TrimSuffix(filepath.Base(page), ".md"), i+1)
			inModule, _ := filepath.Abs(filepath.Join(name, "snippet.go"))
			overlay[inModule] = filepath.Join(dir, name+".go")
			writeFile(t, overlay[inModule], withImports(t, name, block[1]))
			args = append(args, "./"+name)
		}
	}
	if len(overlay) == 0 {
		t.Fatal("found no snippet")
	}
	encoded, _ := json.Marshal(struct{ Replace map[string]string }{overlay})
	writeFile(t, args[2], string(encoded))
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

func withImports(t *testing.T, name, snippet string) string {
	if strings.HasPrefix(snippet, "package ") {
		return snippet // a whole program
	}
	const clause = "package snippet\n"
	file, err := parser.ParseFile(token.NewFileSet(), name, clause+snippet, 0)
	if err != nil {
		t.Fatal(err)
	}
	source := clause
	for _, pkg := range importable {
		if len(file.Imports) == 0 && slices.ContainsFunc(file.Unresolved, func(id *ast.Ident) bool { return id.Name == path.Base(pkg) }) {
			source += fmt.Sprintf("import %q\n", pkg)
		}
	}
	return source + snippet
}

func writeFile(t *testing.T, name, text string) {
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestLinksLeadToFilesAndHeadings(t *testing.T) {
	for page, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(target), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

// anchorsOf spells the headings of a page as GitHub does in links.
func anchorsOf(page string) (anchors []string) {
	text, _ := os.ReadFile(page)
	for _, match := range heading.FindAllStringSubmatch(string(text), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}
