.PHONY: image-files image test-cluster demo-cluster

IMAGE ?= sluice:$(shell sed -n 's/^appVersion: //p' charts/sluice/Chart.yaml)

build/image/package-lock.json: package.json package-lock.json .tools/.installed
	@mkdir -p build/image && cp package.json package-lock.json build/image/
	cd build/image && npm ci --omit=dev --ignore-scripts --loglevel error || { rm package-lock.json; exit 1; }

# Everything that the image has beside Node.
image-files: build build/image/package-lock.json
	@rm -rf build/image/dist
	@tsc --noCheck --outDir build/image/dist --incremental false --tsBuildInfoFile null
	@cp dist/runtime/broker/grpc/descriptor.json build/image/dist/runtime/broker/grpc/
	@chmod -R a+rX build/image

image: image-files ## Build the image with Docker; IMAGE=NAME:TAG names it
	docker build --build-arg NODE_VERSION=$$(cat .node-version) --tag $(IMAGE) .

test-cluster: build image-files ## Test on real Kubernetes (needs root, Debian, micromamba, Java and Maven)
	@# The cluster's network has no route out, so the Java client is fetched first.
	@node -e "import('./test/clients/java-client.ts').then((it) => it.buildJavaClient('5.5.1'))"
	@{ command -v prometheus && command -v lua5.1; } >/dev/null || { apt-get update -qq && \
	  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends prometheus lua5.1 >/dev/null; }
	test/cluster/with-cluster bare vitest run --project 'cluster*' $(TESTS)

demo-cluster: image-files ## The demo on real Kubernetes: kind where Docker runs, else as test-cluster
	@test/cluster/with-cluster $$(docker info >/dev/null 2>&1 && echo kind || echo bare) node test/cluster/demo.ts
