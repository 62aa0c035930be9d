package manifest

// AnonymousClaim names the claim that stands for a service's anonymous volume at a path.
func AnonymousClaim(service, path string) Ref { return Ref{KindClaim, namedAfter(service, path)} }
