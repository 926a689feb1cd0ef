package compat_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/balsa/balsa/internal/compat"
)

const module = "github.com/balsa/balsa/"

// wiring has the functions that take a struct from internal/wiring, which no other module can make.
var wiring = []string{"broker.New", "broker.NewFrontend", "controller.New", "raftlog.NewFollower", "raftlog.NewMember", "raftlog.Refound"}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

func TestBaselineOfTheGoAPI(t *testing.T) {
	t.Parallel()
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.Name}}\t{{.Export}}\t{{.Dir}}", module+"...")
	list.Stderr = t.Output()
	listed, err := list.Output()
	require.NoError(t, err)
	compiled := map[string]string{}
	var public []string
	for line := range strings.Lines(string(listed)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		path := fields[0]
		if compiled[path] = fields[2]; strings.HasPrefix(path, module) {
			_, err := os.ReadDir(fields[3]) // so that go test's cache sees a change there
			require.NoError(t, err)
			if !isInternal(path) && fields[1] != "main" {
				public = append(public, path)
			}
		}
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	var a api
	for _, path := range public {
		pkg, err := packages.Import(path)
		require.NoError(t, err)
		a.describe(pkg)
	}
	require.Empty(t, a.hidden, "the API hands out types that programs cannot name, which would be frozen with it")
	compat.CheckBaseline(t, "api", a.facts)
}

// api states what programs can rely on as lines, in the manner of Go's own api folder: a compatible change only adds some.
// apidiff would need a baseline in the compiler's binary format, which nobody can review and later toolchains stop reading.
type api struct {
	facts []string
	// hidden has the types that programs cannot name, and get from the API all the same.
	hidden []string
}

func (a *api) note(format string, args ...any) {
	a.facts = append(a.facts, fmt.Sprintf(format, args...))
}

func qualifier(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) }

func (a *api) describe(pkg *types.Package) {
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		full := qualifier(pkg) + "." + name
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			a.note("%s const %s = %s", full, a.spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			a.note("%s var %s", full, a.spell(object.Type()))
		case *types.Func:
			if !slices.Contains(wiring, full) {
				a.note("%s %s", full, a.spell(object.Type()))
			}
		case *types.TypeName:
			if object.IsAlias() {
				a.note("%s = %s", full, a.spell(object.Type()))
			} else {
				a.members(object.Type().(*types.Named))
			}
		}
	}
}

func (a *api) members(t *types.Named) {
	name := qualifier(t.Obj().Pkg()) + "." + t.Obj().Name()
	generated := strings.HasPrefix(name, "proto/")
	head := name + a.parameters(t.TypeParams())
	switch under := t.Underlying().(type) {
	case *types.Struct:
		a.note("%s struct", head)
		if types.Comparable(t) {
			a.note("%s is comparable", name)
		}
		a.fields(name, t, under)
	case *types.Interface:
		a.note("%s interface", head)
		var methods []string
		for method := range under.Methods() {
			methods = append(methods, method.Name())
		}
		// A new method breaks whoever implements it. gRPC's interfaces grow with their services.
		if !under.IsMethodSet() {
			a.note("%s admits %s", name, a.spell(under))
		} else if !generated && !slices.ContainsFunc(methods, func(m string) bool { return !token.IsExported(m) }) {
			a.note("%s has no methods but %v", name, methods)
		}
	default:
		a.note("%s type %s", head, a.spell(under))
	}
	for receiver, set := range map[string]*types.MethodSet{"": types.NewMethodSet(t), "*": types.NewMethodSet(types.NewPointer(t))} {
		for method := range set.Methods() {
			m := method.Obj()
			if boilerplate := []string{"Descriptor", "ProtoMessage", "ProtoReflect", "Reset", "String"}; !m.Exported() || generated && slices.Contains(boilerplate, m.Name()) {
				continue
			}
			a.note("%s.%s %smethod%s", name, m.Name(), receiver, strings.TrimPrefix(a.spell(m.Type()), "func"))
		}
	}
}

// fields includes those that an embedded struct brings.
func (a *api) fields(name string, outer types.Type, of *types.Struct) {
	for field := range of.Fields() {
		if found, _, _ := types.LookupFieldOrMethod(outer, true, nil, field.Name()); found == field {
			a.note("%s.%s field %s", name, field.Name(), a.spell(field.Type()))
		}
		if inner, isStruct := field.Type().Underlying().(*types.Struct); isStruct && field.Embedded() {
			a.fields(name, outer, inner)
		}
	}
}

// spell leaves out what does not make a type another: aliases, and the names of parameters.
func (a *api) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Pointer:
		return "*" + a.spell(t.Elem())
	case *types.Slice:
		return "[]" + a.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), a.spell(t.Elem()))
	case *types.Map:
		return "map[" + a.spell(t.Key()) + "]" + a.spell(t.Elem())
	case *types.Chan:
		return map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + a.spell(t.Elem())
	case *types.TypeParam:
		return fmt.Sprint("$", t.Index())
	case *types.Signature:
		in := a.tuple(t.Params())
		if t.Variadic() {
			in[len(in)-1] = "..." + strings.TrimPrefix(in[len(in)-1], "[]")
		}
		text := "func" + a.parameters(t.TypeParams()) + "(" + strings.Join(in, ", ") + ")"
		if t.Results().Len() > 0 {
			text += " (" + strings.Join(a.tuple(t.Results()), ", ") + ")"
		}
		return text
	case *types.Named:
		return a.named(t)
	default:
		return types.TypeString(t, qualifier)
	}
}

func (a *api) named(t *types.Named) string {
	pkg, name := t.Obj().Pkg(), t.Obj().Name()
	if pkg == nil {
		return name
	}
	isOneof := strings.HasPrefix(pkg.Path(), module+"proto/") && types.IsInterface(t)
	if strings.HasPrefix(pkg.Path(), module) && (isInternal(pkg.Path()) || !t.Obj().Exported() && !isOneof) {
		a.hidden = append(a.hidden, t.String())
	}
	var arguments []string
	for argument := range t.TypeArgs().Types() {
		arguments = append(arguments, a.spell(argument))
	}
	return qualifier(pkg) + "." + name + bracketed(arguments)
}

func (a *api) tuple(t *types.Tuple) (spelt []string) {
	for v := range t.Variables() {
		spelt = append(spelt, a.spell(v.Type()))
	}
	return spelt
}

func (a *api) parameters(list *types.TypeParamList) string {
	var constraints []string
	for parameter := range list.TypeParams() {
		constraints = append(constraints, a.spell(parameter.Constraint()))
	}
	return bracketed(constraints)
}

func bracketed(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return "[" + strings.Join(list, ", ") + "]"
}
