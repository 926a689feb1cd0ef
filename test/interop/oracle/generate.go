package oracle

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// variant is a request that differs from its seed in one field.
type variant struct {
	change string
	step   Step
}

// variants tries, in every field of a good request, the boundary values, nulls, empties, duplicates
// and unknown names that its type allows. A field that the version lacks gives the seed again.
func variants(seed Step) (all []variant) {
	texts := texts
	if seed.scene != nil {
		texts = sceneTexts
	}
	for _, f := range fieldsOf(reflect.ValueOf(seed.Request).Elem(), field{get: func(v reflect.Value) reflect.Value { return v }}) {
		current := f.get(reflect.ValueOf(seed.Request).Elem())
		for _, v := range valuesFor(f.path, current, texts) {
			all = append(all, variant{f.path + "=" + v.label, f.with(seed, v.value)})
		}
		if step, possible := f.nulled(seed); possible {
			all = append(all, variant{f.path + "=null on the wire", step})
		}
	}

	longer, shorter := seed, seed
	longer.body = append(slices.Clone(seed.body), 0)
	shorter.body = seed.body[:max(0, len(seed.body)-1)]
	return append(all, variant{"one byte too long", longer}, variant{"one byte too short", shorter})
}

// field is the way to one part of a request.
type field struct {
	path string
	get  func(request reflect.Value) reflect.Value
}

// fieldsOf lists everything inside v, which f leads to. Of an array, the first element stands for all.
func fieldsOf(v reflect.Value, f field) (fields []field) {
	descend := func(name string, into func(reflect.Value) reflect.Value) {
		inner := field{strings.TrimPrefix(f.path+name, "."), func(r reflect.Value) reflect.Value { return into(f.get(r)) }}
		fields = append(append(fields, inner), fieldsOf(into(v), inner)...)
	}
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return fieldsOf(v.Elem(), field{f.path, func(r reflect.Value) reflect.Value { return f.get(r).Elem() }})
	case v.Kind() == reflect.Slice && v.Len() > 0 && v.Type() != bytesType:
		descend("[0]", func(v reflect.Value) reflect.Value { return v.Index(0) })
	case v.Kind() == reflect.Struct && v.Type() != tagsType:
		for i := range v.NumField() {
			if name := v.Type().Field(i).Name; name != "Version" {
				descend("."+name, func(v reflect.Value) reflect.Value { return v.Field(i) })
			}
		}
	}
	return fields
}

// with returns the seed with another value in this field.
func (f field) with(seed Step, value reflect.Value) Step {
	step := at(seed.Request.GetVersion(), seed.Request).sentTo(seed.to)
	place := f.get(reflect.ValueOf(step.Request).Elem())
	place.Set(value.Convert(place.Type()))
	step.body = step.Request.AppendTo(nil)
	return step
}

// nulled returns the seed with a string or an array null, even if the protocol forbids that. The
// field's length is found as the place where the seed first differs from one that has it empty.
func (f field) nulled(seed Step) (Step, bool) {
	current := f.get(reflect.ValueOf(seed.Request).Elem())
	var empty reflect.Value
	var lengthBytes int
	switch {
	case current.Kind() == reflect.String:
		empty, lengthBytes = reflect.ValueOf(""), 2
	case current.Type() == reflect.TypeFor[*string]():
		empty, lengthBytes = reflect.ValueOf(new("")), 2
	case current.Kind() == reflect.Slice:
		empty, lengthBytes = reflect.MakeSlice(current.Type(), 0, 0), 4
	default:
		return Step{}, false
	}
	step := f.with(seed, empty)
	if len(step.body) >= len(seed.body) {
		return Step{}, false
	}
	last := 0 // of the length's bytes, since a seed has nothing longer than 255
	for step.body[last] == seed.body[last] {
		last++
	}
	if seed.Request.IsFlexible() {
		step.body[last] = 0
	} else {
		copy(step.body[last+1-lengthBytes:], bytes.Repeat([]byte{0xff}, lengthBytes))
	}
	return step, true
}

type labelled struct {
	label string
	value reflect.Value
}

func each[T any](values ...T) (all []labelled) {
	for _, value := range values {
		all = append(all, labelled{brief(fmt.Sprintf("%#v", value)), reflect.ValueOf(value)})
	}
	return all
}

// brief shortens a long text for the name of a case.
func brief(text string) string {
	if len(text) <= 60 {
		return text
	}
	return fmt.Sprintf("%s… (%d bytes)", strings.ToValidUTF8(text[:20], ""), len(text))
}

// texts are tried in every string.
var texts = []string{
	"", "unknown", "bad name!", ".", "..", "\xff", "-1", orders, "audit_log", "__cluster_metadata",
	strings.Repeat("x", 249), strings.Repeat("x", 250),
}

// sceneTexts take their place in a scene, where any other would name a group or a transaction that outlives its case.
var sceneTexts = []string{"", unknown}

func valuesFor(path string, v reflect.Value, texts []string) []labelled {
	null := labelled{"null", reflect.Zero(v.Type())}
	switch v.Kind() {
	case reflect.Bool:
		return each(!v.Bool())
	case reflect.Int8: // these are all enumerations
		return each(math.MinInt8, -1, 0, 1, 2, 3, 4, 8, 16, 32, math.MaxInt8)
	case reflect.Int16:
		return each(math.MinInt16, -2, -1, 0, 1, 2, 3, 4, math.MaxInt16)
	case reflect.Uint16:
		return each(0, 1, math.MaxUint16)
	case reflect.Int32:
		if strings.HasSuffix(path, "Millis") { // with a short one, either server might be in time
			return each(math.MinInt32, -1, 0, math.MaxInt32)
		}
		return each(math.MinInt32, -2, -1, 0, 1, 2, 3, math.MaxInt32)
	case reflect.Int64:
		return each[int64](math.MinInt64, -2, -1, 0, 1, math.MaxInt64)
	case reflect.Float64:
		return each(-1, 0, 0.5, 1e18, 1e19)
	case reflect.String:
		return each(texts...)
	case reflect.Array:
		return []labelled{
			{"zero", null.value}, {"reserved", reflect.ValueOf([16]byte{15: 1})},
			{"unknown", reflect.ValueOf(idOf("unknown"))}, {"that of " + audit, reflect.ValueOf(idOf(audit))},
		}
	case reflect.Slice:
		values := []labelled{null, {"empty", reflect.MakeSlice(v.Type(), 0, 0)}}
		if v.Len() > 0 {
			values = append(values, labelled{"its first twice", reflect.Append(clone(v).Slice3(0, v.Len(), v.Len()), clone(v.Index(0)))})
		}
		return values
	case reflect.Pointer:
		values := []labelled{null}
		if v.Type().Elem().Kind() == reflect.String {
			for _, text := range each(texts...) {
				values = append(values, labelled{text.label, clone(text.value).Addr()})
			}
		}
		return values
	case reflect.Struct:
		if v.Type() == tagsType {
			var tags kmsg.Tags
			tags.Set(99, []byte("later"))
			return []labelled{{"an unknown tag", reflect.ValueOf(tags)}}
		}
		return nil
	}
	panic("no values are listed for " + path + ", of type " + v.Type().String())
}
