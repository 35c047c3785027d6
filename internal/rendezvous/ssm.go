package rendezvous

import (
	"context"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/nodeboot/nodeboot/internal/aws"
)

// parameterStore holds method values, not the client, so that the linker drops SSM's other operations.
type parameterStore struct {
	get  func(context.Context, *ssm.GetParametersInput, ...func(*ssm.Options)) (*ssm.GetParametersOutput, error)
	list func(context.Context, *ssm.GetParametersByPathInput, ...func(*ssm.Options)) (*ssm.GetParametersByPathOutput, error)
	put  func(context.Context, *ssm.PutParameterInput, ...func(*ssm.Options)) (*ssm.PutParameterOutput, error)
}

// SSM returns the real Parameter Store.
func SSM(session *aws.Session) Parameters {
	client := ssm.NewFromConfig(session.Config)
	return &parameterStore{client.GetParameters, client.GetParametersByPath, client.PutParameter}
}

func (s *parameterStore) Get(ctx context.Context, names ...string) (map[string]Parameter, error) {
	const namesPerCall = 10
	found := map[string]Parameter{}
	for chunk := range slices.Chunk(names, namesPerCall) {
		out, err := s.get(ctx, &ssm.GetParametersInput{Names: chunk, WithDecryption: new(true)})
		if err != nil {
			return nil, aws.Explain(err, "ssm:GetParameters", strings.Join(chunk, ", "))
		}
		for _, p := range out.Parameters {
			// A name may have been asked for as an ARN, or with a version or label after it.
			for _, name := range []*string{p.Name, p.ARN} {
				if asked := awssdk.ToString(name) + awssdk.ToString(p.Selector); slices.Contains(chunk, asked) {
					found[asked] = convert(p)
				}
			}
		}
	}
	return found, nil
}

func (s *parameterStore) List(ctx context.Context, path string) (map[string]Parameter, error) {
	found := map[string]Parameter{}
	in := &ssm.GetParametersByPathInput{Path: &path, Recursive: new(true)}
	for {
		out, err := s.list(ctx, in)
		if err != nil {
			return nil, aws.Explain(err, "ssm:GetParametersByPath", path)
		}
		for _, p := range out.Parameters {
			found[awssdk.ToString(p.Name)] = convert(p)
		}
		// An empty page is not the end; only a missing token is.
		if in.NextToken = out.NextToken; awssdk.ToString(in.NextToken) == "" {
			return found, nil
		}
	}
}

func (s *parameterStore) Put(ctx context.Context, w Write) error {
	in := &ssm.PutParameterInput{Name: &w.Name, Value: &w.Value, Overwrite: &w.Overwrite, Type: types.ParameterTypeString}
	if w.Secret {
		in.Type = types.ParameterTypeSecureString
	}
	_, err := s.put(ctx, in)
	if aws.Code(err) == "ParameterAlreadyExists" {
		return ErrExists
	}
	return aws.Explain(err, "ssm:PutParameter", w.Name)
}

func convert(p types.Parameter) Parameter {
	return Parameter{Value: awssdk.ToString(p.Value), Modified: awssdk.ToTime(p.LastModifiedDate)}
}
