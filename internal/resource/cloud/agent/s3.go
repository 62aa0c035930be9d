package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"tutti/internal/resource"
	"tutti/internal/resource/cloud"
	"tutti/internal/stack"
)

type s3Storage struct {
	settings aws.Config
	profile  string
	client   *s3.Client
	at       cloud.Site
	// expectedOwner has Amazon hide another account's bucket, whatever that is tagged with and open to.
	expectedOwner *string
}

func (s *s3Storage) site() cloud.Site { return s.at }

func (s *s3Storage) look(ctx context.Context, name string) (*bucketInfo, error) {
	query := &s3.GetBucketTaggingInput{Bucket: &name, ExpectedBucketOwner: s.expectedOwner}
	tagging, err := s.client.GetBucketTagging(ctx, query)
	seen := &bucketInfo{tags: tags{}}
	if region := responseOf(err).Header.Get("X-Amz-Bucket-Region"); region != "" && region != s.at.Region && hasCode(err, "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException") {
		if err := s.enter(ctx, region); err != nil {
			return nil, err
		}
		seen.region = region
		tagging, err = s.client.GetBucketTagging(ctx, query)
	}
	switch failure := awsError("s3:GetBucketTagging", err); {
	case hasCode(err, "NoSuchBucket"):
		return nil, nil
	case hasCode(err, "NoSuchTagSet"):
		return seen, nil
	case hasCode(err, deniedCodes...) && s.isNoneOfOurs(ctx, name):
		seen.denial = failure
		return seen, nil
	case err != nil:
		return nil, failure
	}
	for _, tag := range tagging.TagSet {
		seen.tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return seen, nil
}

// isNoneOfOurs must be sure: in us-east-1, creating one's own bucket again succeeds, and resets who may use it.
func (s *s3Storage) isNoneOfOurs(ctx context.Context, name string) bool {
	for pages := s3.NewListBucketsPaginator(s.client, &s3.ListBucketsInput{Prefix: &name}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil || slices.ContainsFunc(page.Buckets, func(b types.Bucket) bool { return aws.ToString(b.Name) == name }) {
			return false
		}
	}
	return true
}

func (s *s3Storage) create(ctx context.Context, name string, wanted tags) error {
	var set []types.Tag
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		set = append(set, types.Tag{Key: &key, Value: new(wanted[key])})
	}
	var err error
	for _, configuration := range s.configurations(set) {
		_, err = s.client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name, CreateBucketConfiguration: configuration})
		if !s.isUnknownToServer(err) {
			break
		}
	}
	if hasCode(err, "BucketAlreadyExists", "BucketAlreadyOwnedByYou") {
		return errExists
	} else if err != nil {
		return awsError("s3:CreateBucket and s3:TagResource", err)
	}
	if !s.at.Custom {
		return nil
	}
	// Amazon tags a bucket as it makes it. Other servers may pass over those tags, and may report success for a
	// bucket that was there already.
	if seen, err := s.look(ctx, name); err == nil && seen != nil && len(seen.tags) > 0 {
		return errExists
	}
	if holds, _ := s.holdsObjects(ctx, name); holds { // a user who may not list is not held up
		return errExists
	}
	if _, err = s.client.PutBucketTagging(ctx, &s3.PutBucketTaggingInput{Bucket: &name, Tagging: &types.Tagging{TagSet: set}}, s.withMD5); err != nil {
		failure := asError(awsError("s3:PutBucketTagging", err))
		if holds, err := s.holdsObjects(ctx, name); err != nil || holds || s.remove(ctx, name) != nil {
			failure.Next = "delete the bucket " + name + ", which is left without its tags; then " + failure.Next
		}
		return failure
	}
	return nil
}

// configurations lists the ways to ask for a bucket, the fullest first. Some servers refuse tags, and some any body.
func (s *s3Storage) configurations(set []types.Tag) []*types.CreateBucketConfiguration {
	if s.at.Region == resource.DefaultS3Region { // which must not be named
		return []*types.CreateBucketConfiguration{{Tags: set}, nil}
	}
	region := types.BucketLocationConstraint(s.at.Region)
	return []*types.CreateBucketConfiguration{{Tags: set, LocationConstraint: region}, {LocationConstraint: region}, nil}
}

// isUnknownToServer is true where a server other than Amazon's does not understand a request.
func (s *s3Storage) isUnknownToServer(err error) bool {
	return s.at.Custom && (isUnimplemented(err) || hasCode(err, "MalformedXML", "UnsupportedArgument", "MethodNotAllowed"))
}

// retryUntilVisible is for a call on a new bucket, which takes a moment to be known everywhere.
func retryUntilVisible(o *s3.Options) { o.Retryer = retry.AddWithErrorCodes(o.Retryer, "NoSuchBucket") }

// withMD5 adds the checksum that older servers insist on, and that the SDK has given up.
func (s *s3Storage) withMD5(o *s3.Options) {
	if s.at.Custom {
		o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware)
	}
}

// makePrivate looks first, since Amazon blocks public access by default, and many organisations forbid setting it.
func (s *s3Storage) makePrivate(ctx context.Context, name string) error {
	if present, err := s.client.GetPublicAccessBlock(ctx, &s3.GetPublicAccessBlockInput{Bucket: &name}, retryUntilVisible); err == nil {
		block := stack.Value(present.PublicAccessBlockConfiguration)
		if aws.ToBool(block.BlockPublicAcls) && aws.ToBool(block.IgnorePublicAcls) && aws.ToBool(block.BlockPublicPolicy) && aws.ToBool(block.RestrictPublicBuckets) {
			return nil
		}
	}
	_, err := s.client.PutPublicAccessBlock(ctx, &s3.PutPublicAccessBlockInput{Bucket: &name, PublicAccessBlockConfiguration: &types.PublicAccessBlockConfiguration{
		BlockPublicAcls: new(true), IgnorePublicAcls: new(true), BlockPublicPolicy: new(true), RestrictPublicBuckets: new(true),
	}}, retryUntilVisible, s.withMD5)
	if s.isUnknownToServer(err) {
		return nil
	}
	return awsError("s3:PutBucketPublicAccessBlock", err)
}

func isUnimplemented(err error) bool { return responseOf(err).StatusCode == http.StatusNotImplemented }

// someObjects lists the first versions of objects, or the objects themselves where a server keeps none.
func (s *s3Storage) someObjects(ctx context.Context, name string, most int32) (objects []types.ObjectIdentifier, err error) {
	versions, err := s.client.ListObjectVersions(ctx, &s3.ListObjectVersionsInput{Bucket: &name, MaxKeys: &most})
	if err != nil && !isUnimplemented(err) {
		return nil, awsError("s3:ListBucketVersions", err)
	}
	for _, version := range stack.Value(versions).Versions {
		objects = append(objects, types.ObjectIdentifier{Key: version.Key, VersionId: version.VersionId})
	}
	for _, marker := range stack.Value(versions).DeleteMarkers {
		objects = append(objects, types.ObjectIdentifier{Key: marker.Key, VersionId: marker.VersionId})
	}
	if len(objects) > 0 {
		return objects, nil
	}
	plain, err := s.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &name, MaxKeys: &most})
	for _, object := range stack.Value(plain).Contents {
		objects = append(objects, types.ObjectIdentifier{Key: object.Key})
	}
	return objects, awsError("s3:ListBucket", err)
}

func (s *s3Storage) holdsObjects(ctx context.Context, name string) (bool, error) {
	objects, err := s.someObjects(ctx, name, 1)
	return len(objects) > 0, err
}

func (s *s3Storage) empty(ctx context.Context, name string) error {
	const permission, mostInOneCall = "s3:DeleteObject and s3:DeleteObjectVersion", 1000
	for last := ""; ; {
		objects, err := s.someObjects(ctx, name, mostInOneCall)
		if err != nil || len(objects) == 0 {
			return err
		}
		// What comes back although it was deleted is left for the bucket's own removal to judge.
		batch := fmt.Sprint(len(objects), aws.ToString(objects[0].Key), aws.ToString(objects[0].VersionId))
		if batch == last {
			return nil
		}
		deleted, err := s.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &name, Delete: &types.Delete{Objects: objects, Quiet: new(true)}}, s.withMD5)
		if last = batch; err != nil {
			return awsError(permission, err)
		}
		if len(deleted.Errors) > 0 {
			first := deleted.Errors[0]
			message := fmt.Sprintf("%s for %s", cmp.Or(aws.ToString(first.Message), "no reason"), aws.ToString(first.Key))
			return awsError(permission, &smithy.GenericAPIError{Code: aws.ToString(first.Code), Message: message})
		}
	}
}

func (s *s3Storage) remove(ctx context.Context, name string) error {
	_, err := s.client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &name, ExpectedBucketOwner: s.expectedOwner})
	if hasCode(err, "NoSuchBucket") {
		return nil
	}
	return awsError("s3:DeleteBucket", err)
}
