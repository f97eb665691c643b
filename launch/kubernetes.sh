#!/usr/bin/env bash
# From a kubeconfig to a running sweep. Run it again to resume the sweep, or to follow it.
set -euo pipefail

usage() {
    cat >&2 << END
usage: launch/kubernetes.sh [--gpu] [--build] IMAGE CONFIG [OPTIONS OF couq submit]

  IMAGE    the image of k8s/Dockerfile, in a registry that the cluster pulls from
  --gpu    GPU workers, in place of CPU workers
  --build  build and push IMAGE first, for \$COUQ_PLATFORM (linux/amd64)

It acts on kubectl's current context, and shows the dashboard on port \$COUQ_PORT (8265).
END
    exit 2
}

fail() {
    echo "kubernetes.sh: $*" >&2
    exit 2
}

need() {
    type -P "$1" > /dev/null || fail "$1 is not on PATH."
}

overlay=cpu build=false
while [[ ${1:-} == -* ]]; do
    case $1 in
        --gpu) overlay=gpu ;;
        --build) build=true ;;
        *) usage ;;
    esac
    shift
done
(($# >= 2)) || usage
image=$1 config=$2 port=${COUQ_PORT:-8265}
shift 2
[[ $image =~ ^[[:alnum:]][[:alnum:]._/:@-]*$ ]] || fail "'$image' is not the name of an image."
[[ -f $config ]] || fail "There is no config at $config."
need kubectl
need couq

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'kill ${forwarder:-} 2> /dev/null || true; rm -rf "$scratch"' EXIT

context=$(kubectl config current-context)
echo "Deploying to the context $context." >&2

in_namespace=(kubectl --namespace couq)
operator=$(kubectl get crd rayclusters.ray.io --ignore-not-found --output name)

# A tag that is pushed again replaces no pod, so what is built here is deployed by its digest.
if $build; then
    need docker
    docker build --file "$root/k8s/Dockerfile" --target "$overlay" --tag "$image" \
        --platform "${COUQ_PLATFORM:-linux/amd64}" "$root" >&2
    docker push "$image" | tee "$scratch/pushed" >&2
    digest=$(sed -n 's/.*digest: \(sha256:[0-9a-f]*\).*/\1/p' "$scratch/pushed" | tail -n 1)
    [[ -n $digest ]] || fail "docker push named no digest. Give IMAGE@sha256:... without --build."
    image=$image@$digest
elif [[ -n $operator ]]; then
    deployed=$("${in_namespace[@]}" get raycluster couq --ignore-not-found \
        --output 'jsonpath={.spec.headGroupSpec.template.spec.containers[0].image}')
    # Going back to the bare tag would replace the head, and end its jobs.
    [[ $deployed != "$image"@* ]] || image=$deployed
fi

if [[ -z $operator ]]; then
    need helm
    helm install kuberay-operator kuberay-operator --version 1.7.0 --wait \
        --repo https://ray-project.github.io/kuberay-helm/ \
        --namespace kuberay --create-namespace >&2
fi

# Kustomize takes only relative paths, so the image is set beside a copy of the manifests.
cp -R "$root/k8s" "$scratch/k8s"
# The label tells this deployment's head from one that it is about to replace.
deployment=$(cksum <<< "$overlay $image" | cut -d ' ' -f 1)
cat > "$scratch/kustomization.yaml" << END
resources: [k8s/overlays/$overlay]
images: [{name: couq-dist, newName: "$image"}]
labels:
  - pairs: {couq-dist/deployment: "$deployment"}
    fields: [{kind: RayCluster, path: spec/headGroupSpec/template/metadata/labels, create: true}]
END
kubectl kustomize "$scratch" > "$scratch/manifests.yaml"
kubectl apply --filename "$scratch/manifests.yaml" >&2

# For the pod: the RayCluster's conditions look stale to kubectl once its autoscaler has acted.
echo "Waiting for the head." >&2
deadline=$((SECONDS + 900))
until "${in_namespace[@]}" wait pod --for condition=Ready --timeout 20s \
    --selector "ray.io/node-type=head,couq-dist/deployment=$deployment" &> /dev/null; do
    ((SECONDS < deadline)) ||
        fail "The head did not start. See: kubectl --namespace couq describe pods,pvc"
    sleep 1
done

"${in_namespace[@]}" port-forward service/couq-head-svc "$port:8265" > "$scratch/forwarding" &
forwarder=$!
# Whatever else listens on that port must not be sent the token.
until grep -qs "^Forwarding from 127.0.0.1" "$scratch/forwarding"; do
    kill -0 "$forwarder" 2> /dev/null || fail "Cannot forward port $port. Set COUQ_PORT to a free one."
    sleep 0.2
done

RAY_AUTH_TOKEN=$("${in_namespace[@]}" get secret couq --template '{{.data.auth_token | base64decode}}')
export RAY_AUTH_TOKEN
couq submit "$config" --address "http://127.0.0.1:$port" --follow "$@"
