package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/security/sasl"
)

// maxInitialUsers keeps the start quick, and the founding within one batch.
const maxInitialUsers = 200

// initialUser is a line of balsa.initial.users.file. It has no password if that was given salted.
type initialUser struct {
	image.SCRAMCredential
	password string
}

var (
	userLine  = regexp.MustCompile(`^(?i:(SCRAM-SHA-(?:256|512)))\s*=\s*\[(.*)]$`)
	userField = regexp.MustCompile(`^\s*(name|password|salt|saltedpassword|iterations)\s*=\s*(?:"([^"]*)"|([^,"]*))\s*(?:,|$)`)
)

func (s *settings) readInitialUsers() []initialUser {
	path := s.text(keyInitialUsers)
	if path == "" {
		return nil
	}
	text, err := readText(path)
	if err != nil {
		s.note(s.errorf(keyInitialUsers, "%w", err))
		return nil
	}
	users, err := parseUsers(text)
	if err != nil {
		s.note(s.errorf(keyInitialUsers, "%s, %w", path, err))
	} else if len(users) == 0 {
		s.warnf("%s: %s holds no user", s.name(keyInitialUsers), path)
	}
	return users
}

// parseUsers reads lines in the form that kafka-storage takes after --add-scram. Its errors quote nothing.
func parseUsers(text string) (users []initialUser, _ error) {
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		user, err := parseUser(line)
		if len(users) == maxInitialUsers {
			err = fmt.Errorf(`there are more than %d; add the others with "balsa user set"`, maxInitialUsers)
		} else if slices.ContainsFunc(users, func(u initialUser) bool { return u.User == user.User && u.Mechanism == user.Mechanism }) {
			err = errors.New("an earlier line has the same user and mechanism")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		users = append(users, user)
	}
	return users, nil
}

func parseUser(line string) (user initialUser, err error) {
	parts := userLine.FindStringSubmatch(line)
	if parts == nil {
		return user, errors.New("want SCRAM-SHA-256=[name=NAME,password=PASSWORD], or the same with SCRAM-SHA-512")
	}
	hash, fields := sasl.HashOf(strings.ToUpper(parts[1])), map[string]string{}
	for rest := parts[2]; rest != ""; {
		field := userField.FindStringSubmatch(rest)
		if field == nil || fields[field[1]] != "" {
			return user, errors.New(`want each of name, password, salt, saltedpassword and iterations at most once, and a value with a comma in "quotation marks"`)
		}
		fields[field[1]], rest = field[2]+strings.TrimSpace(field[3]), rest[len(field[0]):]
	}
	iterations := sasl.MinIterations
	if fields["iterations"] != "" {
		iterations, _ = strconv.Atoi(fields["iterations"])
	}
	salt, saltErr := base64.StdEncoding.DecodeString(fields["salt"])
	salted, saltedErr := base64.StdEncoding.DecodeString(fields["saltedpassword"])
	switch user.password = fields["password"]; {
	case fields["name"] == "" || len(fields["name"]) > sasl.MaxUserBytes:
		return user, fmt.Errorf("the name must have from 1 to %d bytes", sasl.MaxUserBytes)
	case iterations < sasl.MinIterations || iterations > sasl.MaxIterations:
		return user, fmt.Errorf("iterations must be from %d to %d", sasl.MinIterations, sasl.MaxIterations)
	case saltErr != nil || saltedErr != nil || len(salt) > sasl.MaxUserBytes:
		return user, errors.New("salt and saltedpassword must be in base64")
	case (user.password == "") == (len(salted) == 0) || len(salted) > 0 && len(salt) == 0:
		return user, errors.New("want either a password, or a saltedpassword with its salt")
	case len(salt) == 0:
		salt = sasl.NewSalt()
	}
	if user.password != "" {
		salted = hash.Salted(user.password, salt, int32(iterations))
	}
	user.SCRAMCredential = hash.Credential(fields["name"], salted, salt, int32(iterations))
	return user, nil
}

// InitialUsersWarning names the first users that the metadata lacks, unless they are nodes. It is "" if there are none.
func (n *Node) InitialUsersWarning(img *image.MetadataImage) string {
	var missing []string
	for _, c := range n.Security.InitialUsers {
		if _, stored := img.SCRAM().Get(c.User, c.Mechanism); !stored && !slices.Contains(n.Security.NodePrincipals, sasl.UserPrincipal(c.User)) {
			missing = append(missing, fmt.Sprintf("%.100q (%s)", c.User, sasl.Hash(c.Mechanism).Mechanism()))
		}
	}
	if len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf(`%s is stored only when a cluster is founded, and these of its users are not in the metadata, so cannot log in: %.500s; `+
		`create them with "balsa user set", or take them out of the file`, keyInitialUsers, strings.Join(missing, ", "))
}
