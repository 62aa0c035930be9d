package agent

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"tutti/internal/resource"
	"tutti/internal/resource/cloud"
	"tutti/internal/stack"
)

var amazon = vendor{"AWS", "run `aws configure` or `aws sso login`, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"}

// openS3 reads the user's settings, as the aws command does.
func openS3(ctx context.Context, where stack.CloudSettings) (storage, error) {
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(where.Profile), config.WithRegion(where.Region), config.WithDefaultRegion(resource.DefaultS3Region),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(callTimeout)), config.WithLogger(logging.Nop{}))
	if absent, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return nil, amazon.missing("there is no profile " + absent.Profile)
	} else if err != nil {
		return nil, &cloud.Error{Reason: "your AWS configuration cannot be read" + aside(err.Error()), Next: tryAgain}
	}
	s := &s3Storage{settings: settings, profile: cmp.Or(where.Profile, os.Getenv("AWS_PROFILE"), "default")}
	return s, s.enter(ctx, settings.Region)
}

func (s *s3Storage) logIn(ctx context.Context) error {
	if held, err := s.settings.Credentials.Retrieve(ctx); err != nil {
		return credentialsError(err, s.profile)
	} else if held.Expired() {
		return amazon.expired("")
	}
	return s.identify(ctx)
}

// enter points the client at a region.
func (s *s3Storage) enter(ctx context.Context, region string) error {
	s.client = s3.NewFromConfig(s.settings, func(o *s3.Options) { o.Region, o.UsePathStyle = region, o.BaseEndpoint != nil })
	options := s.client.Options()
	endpoint, err := options.EndpointResolverV2.ResolveEndpoint(ctx, s3.EndpointParameters{
		Region: &region, Endpoint: options.BaseEndpoint, UseFIPS: new(options.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
	})
	if err != nil {
		return &cloud.Error{Reason: "your AWS settings lead to no endpoint" + aside(err.Error()), Next: "check the region, and AWS_ENDPOINT_URL if it is set"}
	}
	endpoint.URI.User = nil
	s.at.Cloud, s.at.Region, s.at.Endpoint, s.at.Custom = stack.AWS, region, strings.TrimSuffix(endpoint.URI.String(), "/"), options.BaseEndpoint != nil
	return nil
}

// identify asks STS for the account. Another S3 server may have no STS, and its keys must not go to Amazon's, so
// there the owner of its buckets stands in.
func (s *s3Storage) identify(ctx context.Context) error {
	if client := sts.NewFromConfig(s.settings); !s.at.Custom || client.Options().BaseEndpoint != nil {
		identity, err := client.GetCallerIdentity(ctx, nil, func(o *sts.Options) {
			if s.at.Custom {
				o.Retryer = aws.NopRetryer{}
			}
		})
		if err == nil && aws.ToString(identity.Account) != "" {
			if s.at.Account = *identity.Account; !s.at.Custom {
				s.expectedOwner = identity.Account
			}
			return nil
		}
		if !s.at.Custom || hasCode(err, expiredCodes...) {
			return awsError("sts:GetCallerIdentity", cmp.Or(err, errors.New("it names no account")))
		}
	}
	s.at.Account = "(not told)"
	listing, err := s.client.ListBuckets(ctx, &s3.ListBucketsInput{MaxBuckets: new(int32(1))})
	if err == nil && listing.Owner != nil {
		s.at.Account = shown(cmp.Or(aws.ToString(listing.Owner.DisplayName), aws.ToString(listing.Owner.ID), s.at.Account))
	} else if !hasCode(err, deniedCodes...) {
		return awsError("s3:ListAllMyBuckets", err)
	}
	return nil
}

var (
	expiredCodes  = []string{"ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired", "RequestExpired", "InvalidGrantException", "UnauthorizedException"}
	rejectedCodes = []string{"InvalidAccessKeyId", "InvalidClientTokenId", "SignatureDoesNotMatch", "InvalidToken", "InvalidIdentityToken"}
	deniedCodes   = []string{"AccessDenied", "AccessDeniedException", "AllAccessDisabled", "Forbidden", "ForbiddenException"}
)

func hasCode(err error, codes ...string) bool {
	answer, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, answer.ErrorCode())
}

// responseOf returns the answer that an error is about, which is empty if there was none.
func responseOf(err error) http.Response {
	if failure, ok := errors.AsType[*awshttp.ResponseError](err); ok && failure.Response != nil {
		return stack.Value(failure.Response.Response)
	}
	return http.Response{}
}

// awsError words the failure of a call, which is known by the permission that it needs.
func awsError(permission string, err error) error {
	if err == nil {
		return nil
	}
	if _, lost := errors.AsType[*url.Error](err); lost {
		return amazon.unreachable(err)
	}
	why := err.Error()
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		why = answer.ErrorCode() + ", " + answer.ErrorMessage()
	}
	switch {
	case hasCode(err, expiredCodes...):
		return amazon.expired(why)
	case hasCode(err, rejectedCodes...):
		return amazon.rejected(why)
	case hasCode(err, deniedCodes...):
		return amazon.denied(permission, why)
	}
	return amazon.failed(permission, why)
}

// credentialsError words why a profile gave none. The SDK's last resort is the metadata service, whose absence says nothing.
func credentialsError(err error, profile string) error {
	_, stale := errors.AsType[*ssocreds.InvalidTokenError](err)
	_, process := errors.AsType[*processcreds.ProviderError](err)
	call, called := errors.AsType[*smithy.OperationError](err)
	switch {
	case process: // its error may quote what the program printed
		return amazon.missing("the credential_process of the profile " + profile + " failed; run it by hand to see why")
	case errors.Is(err, fs.ErrNotExist):
		return amazon.missing("the profile " + profile + " has not logged in")
	case stale, strings.Contains(err.Error(), "SSO token is expired"):
		return amazon.expired("the session of the profile " + profile + " has ended")
	case called && call.Service() == imds.ServiceID:
		return amazon.missing("neither in the environment nor in the profile " + profile)
	case called:
		return awsError(strings.ToLower(call.Service())+":"+call.Operation(), err)
	}
	return amazon.missing(err.Error())
}
