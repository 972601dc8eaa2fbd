.PHONY: image-files image release-files test-cluster demo-cluster

IMAGE ?= sluice:$(shell sed -n 's/^appVersion: //p' charts/sluice/Chart.yaml)

build/image/package-lock.json: package.json package-lock.json .tools/.installed
	@mkdir -p build/image && cp package.json package-lock.json build/image/
	cd build/image && npm ci --omit=dev --ignore-scripts --loglevel error || { rm package-lock.json; exit 1; }

# Everything that the image has beside Node.
image-files: build build/image/package-lock.json
	@rm -rf build/image/dist
	@tsc --noCheck --outDir build/image/dist --incremental false --tsBuildInfoFile null
	@cp dist/runtime/rocketmq/descriptor.json build/image/dist/runtime/rocketmq/
	@chmod -R a+rX build/image

image: image-files ## Build the image with Docker; IMAGE=NAME:TAG names it
	docker build --build-arg NODE_VERSION=$$(cat .node-version) --tag $(IMAGE) .

release-files: image-files ## Put the package, the chart and the plain manifests in build/release; REPOSITORY=NAME names their image
	@test -n "$(REPOSITORY)" || { echo "give REPOSITORY, the image's name without its tag" >&2; exit 1; }
	@rm -rf dist build/{release,chart,tsbuildinfo} && mkdir -p build/release && cp -r charts/sluice build/chart
	npm pack --silent --pack-destination build/release
	sed -i 's|repository: sluice$$|repository: $(REPOSITORY)|' build/chart/values.yaml
	helm package build/chart --destination build/release
	sed -E 's|(["=])sluice:|\1$(REPOSITORY):|' deploy/operator.yaml > build/release/operator.yaml
	for crd in crds/*.yaml; do echo ---; cat $$crd; done > build/release/crds.yaml

build/release-0.1/build/image/package-lock.json: build/release-0.1/.built
	$(MAKE) --no-print-directory -C build/release-0.1 --assume-old=.node-version image-files

test-cluster: build build/release-0.1/build/image/package-lock.json ## Test on real Kubernetes (needs root, Debian, micromamba, Java, Maven, PostgreSQL and the git history)
	@# The cluster's network has no route out, so the Java client is fetched first.
	@node -e "import('./test/clients/java-client.ts').then((it) => it.buildJavaClient('5.5.1'))"
	@{ command -v prometheus && command -v lua5.1; } >/dev/null || { apt-get update -qq && \
	  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends prometheus lua5.1 >/dev/null; }
	test/cluster/with-cluster bare vitest run --project 'cluster*' $(TESTS)

demo-cluster: image-files ## The demo on real Kubernetes: kind where Docker runs, else as test-cluster
	@test/cluster/with-cluster $$(docker info >/dev/null 2>&1 && echo kind || echo empty) node test/cluster/demo.ts
