package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/awsfront"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// parameter is the input of SSM's calls on one parameter.
type parameter struct {
	Name                      string
	Value, Type               string `json:",omitempty"`
	Overwrite, WithDecryption bool   `json:",omitempty"`
}

func (s *session) ssm(action string, input parameter) ([]byte, error) {
	body, err := json.Marshal(input)
	if err != nil {
		return nil, err
	}
	return supervisor.Call[[]byte](s.Client, "AWS", supervisor.AWSRequest{Action: action, Method: http.MethodPost, Path: "/", Body: body})
}

func parameterCommand(w *workspace) *cobra.Command {
	var secure bool
	put := &cobra.Command{
		Use:   "put NAME",
		Short: "Write a parameter from standard input",
		Args:  cobra.ExactArgs(1),
		RunE: w.inLab(func(_ context.Context, s *session, args []string) error {
			value, err := io.ReadAll(os.Stdin)
			if err != nil {
				return err
			}
			input := parameter{Name: args[0], Value: string(value), Type: "String", Overwrite: true}
			if secure {
				input.Type = "SecureString"
			}
			_, err = s.ssm("PutParameter", input)
			return err
		}),
	}
	put.Flags().BoolVar(&secure, "secure", false, "make it a SecureString")
	get := &cobra.Command{
		Use:   "get NAME",
		Short: "Print a parameter's value",
		Args:  cobra.ExactArgs(1),
		RunE: w.inLab(func(_ context.Context, s *session, args []string) error {
			body, err := s.ssm("GetParameter", parameter{Name: args[0], WithDecryption: true})
			if err != nil {
				return err
			}
			var reply struct{ Parameter parameter }
			err = json.Unmarshal(body, &reply)
			fmt.Print(reply.Parameter.Value)
			return err
		}),
	}
	remove := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a parameter",
		Args:  cobra.ExactArgs(1),
		RunE: w.inLab(func(_ context.Context, s *session, args []string) error {
			_, err := s.ssm("DeleteParameter", parameter{Name: args[0]})
			return err
		}),
	}
	cmd := &cobra.Command{Use: "parameter", Short: "Read and write SSM parameters"}
	cmd.AddCommand(put, get, remove)
	return cmd
}

func s3Command(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:     "s3 METHOD PATH",
		Short:   "Make one S3 request; a PUT of an object takes it from standard input",
		Example: "  lab s3 PUT /backups\n  lab s3 GET '/backups?list-type=2'",
		Args:    cobra.ExactArgs(2),
		RunE: w.inLab(func(_ context.Context, s *session, args []string) (err error) {
			path := strings.Trim(args[1], "/")
			request := supervisor.AWSRequest{Method: args[0], Path: "/" + path}
			switch {
			case request.Method != http.MethodPut:
			case strings.Contains(path, "/"):
				if request.Body, err = io.ReadAll(os.Stdin); err != nil {
					return err
				}
			default:
				request.Body = []byte("<CreateBucketConfiguration><LocationConstraint>" + vpc.Region + "</LocationConstraint></CreateBucketConfiguration>")
			}
			body, err := supervisor.Call[[]byte](s.Client, "AWS", request)
			fmt.Printf("%s", body)
			return err
		}),
	}
}

func policyCommand(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:   "policy ROLE FILE",
		Short: "Hold a role's nodes to an IAM policy, until the next publish",
		Args:  cobra.ExactArgs(2),
		RunE: w.inLab(func(_ context.Context, s *session, args []string) error {
			if args[0] != vpc.ControlPlane && args[0] != vpc.Worker {
				return fmt.Errorf("the role %q is neither control-plane nor worker", args[0])
			}
			document, err := os.ReadFile(args[1])
			if err != nil {
				return err
			}
			return supervisor.Do(s.Client, "Policy", supervisor.Policy{Role: args[0], Document: document})
		}),
	}
}

func callsCommand(w *workspace) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "calls",
		Short: "List the AWS calls so far, with who made them",
		Args:  cobra.NoArgs,
		RunE: w.inLab(func(_ context.Context, s *session, _ []string) error {
			calls, err := supervisor.Call[[]awsfront.Call](s.Client, "Calls", supervisor.None(false))
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(calls)
			}
			for _, c := range calls {
				fmt.Println(c.Time.Format("15:04:05.000"), c.Caller, c.Action, c.Status, cmp.Or(c.Fault, c.Policy, "-"), strings.Join(c.Resources, " "))
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
