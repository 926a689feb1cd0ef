package kafka

import (
	"math"
	"reflect"
	"strings"
)

// clipped cuts a text down to what a string in Kafka's protocol can hold.
func clipped(text *string) *string {
	if text == nil || len(*text) <= math.MaxInt16 {
		return text
	}
	return new(strings.ToValidUTF8((*text)[:math.MaxInt16], ""))
}

// validText replaces each byte that is not UTF-8, as Kafka does. Protobuf would refuse to carry it.
func validText(text string) string { return *clipped(new(string([]rune(text)))) }

// mendText makes every string in a request, or in a part of one, valid.
func mendText(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(validText(v.String()))
	case reflect.Pointer:
		mendText(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			mendText(v.Field(i))
		}
	case reflect.Slice:
		for i := range v.Len() {
			mendText(v.Index(i))
		}
	}
}
