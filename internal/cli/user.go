package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/term"

	"github.com/balsa/balsa/internal/security/sasl"
	"github.com/balsa/balsa/internal/table"
)

const maxPasswordBytes = 4096

func userCommand() *cobra.Command {
	f := new(remoteFlags)
	command := group(&cobra.Command{
		Use:   "user",
		Short: "Set, list and delete the users that the cluster stores",
		Example: `  balsa user set alice
  balsa user list --command-config admin.properties`,
	}, userSet(f), userList(f), userDelete(f))
	f.addTo(command)
	return command
}

// userName takes a principal too, as the commands for rules and quotas do.
func userName(text string) string { return strings.TrimPrefix(text, "User:") }

func userSet(f *remoteFlags) *cobra.Command {
	var path string
	var iterations int32
	command := &cobra.Command{
		Use:   "set NAME",
		Short: "Create a user, or change its password",
		Long: `Create a user, or change its password, for SCRAM-SHA-256, SCRAM-SHA-512 and PLAIN. The password is asked for, or is
read from standard input or from a file, and is never sent. Connections that have logged in stay so.`,
		Example: `  balsa user set alice
  balsa user set alice --password-file alice.txt`,
		Args: arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			if iterations < sasl.MinIterations || iterations > sasl.MaxIterations {
				return usageError(command, fmt.Errorf("--iterations is %d, and must be from %d to %d", iterations, sasl.MinIterations, sasl.MaxIterations))
			}
			password, err := readPassword(command, path)
			if err != nil {
				return err
			}
			request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
			for _, hash := range []sasl.Hash{sasl.SHA256, sasl.SHA512} {
				salt := sasl.NewSalt()
				request.Upsertions = append(request.Upsertions, kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
					Name: userName(args[0]), Mechanism: int8(hash), Iterations: iterations, Salt: salt, SaltedPassword: hash.Salted(password, salt, iterations),
				})
			}
			return f.run(func(command *cobra.Command, r remote, args []string) error {
				return alterUser(command, r, request, userName(args[0]), "Set the password of %s.")
			})(command, args)
		},
	}
	command.Flags().StringVar(&path, "password-file", "", "read the password from this `FILE`")
	command.Flags().Int32Var(&iterations, "iterations", sasl.MinIterations, "how many rounds of hashing a login takes")
	return command
}

// readPassword drops the line break at the end.
func readPassword(command *cobra.Command, path string) (string, error) {
	source := command.InOrStdin()
	if path != "" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		source = file
	} else if file, isFile := source.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
		typed, err := askTwice(command, int(file.Fd()))
		if err != nil {
			return "", err
		}
		source = strings.NewReader(typed)
	}
	text, err := io.ReadAll(io.LimitReader(source, maxPasswordBytes+1))
	password := strings.TrimRight(string(text), "\r\n")
	if err == nil && (password == "" || len(text) > maxPasswordBytes || strings.ContainsAny(password, "\r\n\x00")) {
		err = fmt.Errorf("the password must be one line of 1 to %d bytes", maxPasswordBytes)
	}
	return password, err
}

func askTwice(command *cobra.Command, terminal int) (string, error) {
	var typed [2]string
	for i, prompt := range [...]string{"Password: ", "Again: "} {
		_, _ = fmt.Fprint(command.ErrOrStderr(), prompt)
		line, err := term.ReadPassword(terminal)
		if _, _ = fmt.Fprintln(command.ErrOrStderr()); err != nil {
			return "", err
		}
		typed[i] = string(line)
	}
	if typed[0] != typed[1] {
		return "", errors.New("the two passwords differ")
	}
	return typed[0], nil
}

func alterUser(command *cobra.Command, r remote, request *kmsg.AlterUserSCRAMCredentialsRequest, name, done string) error {
	response, err := ask[*kmsg.AlterUserSCRAMCredentialsResponse](command, r, request)
	if err != nil {
		return err
	}
	result, err := only(response.Results)
	if err == nil {
		err = refusal(result.ErrorCode, result.ErrorMessage)
	}
	switch {
	case err != nil:
		return err
	case r.flags.json:
		return printJSON(command.OutOrStdout(), map[string]string{"user": name})
	}
	return say(command, done, table.Text(name))
}

// credential is what can be shown of one.
type credential struct {
	User       string `json:"user"`
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

// credentialsOf lists all users' if it is given none.
func credentialsOf(command *cobra.Command, r remote, users ...kmsg.DescribeUserSCRAMCredentialsRequestUser) ([]credential, error) {
	response, err := ask[*kmsg.DescribeUserSCRAMCredentialsResponse](command, r, &kmsg.DescribeUserSCRAMCredentialsRequest{Users: users})
	if err != nil {
		return nil, err
	}
	all := []credential{}
	for _, result := range response.Results {
		if err := refusal(result.ErrorCode, result.ErrorMessage); err != nil {
			return nil, fmt.Errorf("user %q: %w", result.User, err)
		}
		for _, info := range result.CredentialInfos {
			all = append(all, credential{result.User, sasl.Hash(info.Mechanism).Mechanism(), info.Iterations})
		}
	}
	return all, refusal(response.ErrorCode, response.ErrorMessage)
}

func userList(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the stored users, which leaves out those in a node's JAAS settings",
		Example: `  balsa user list`,
		Args:    arguments(0, 0),
		RunE: f.run(func(command *cobra.Command, r remote, _ []string) error {
			all, err := credentialsOf(command, r)
			if err != nil {
				return err
			}
			if f.json {
				return printJSON(command.OutOrStdout(), all)
			}
			t := table.New(command.OutOrStdout(), "USER", "MECHANISM", "ITERATIONS")
			for _, c := range all {
				t.Row(c.User, c.Mechanism, c.Iterations)
			}
			return t.Flush()
		}),
	}
}

func userDelete(f *remoteFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a user's credentials",
		Long: `Delete a user's credentials. Its rules, quotas and delegation tokens stay, and so do connections that have logged in.
To stop those at once, add a rule that denies.`,
		Example: `  balsa user delete alice`,
		Args:    arguments(1, 1),
		RunE: f.run(func(command *cobra.Command, r remote, args []string) error {
			held, err := credentialsOf(command, r, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: userName(args[0])})
			if err != nil {
				return err
			}
			request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
			for _, c := range held {
				request.Deletions = append(request.Deletions, kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: c.User, Mechanism: int8(sasl.HashOf(c.Mechanism))})
			}
			return alterUser(command, r, request, userName(args[0]), "Deleted user %s.")
		}),
	}
}
