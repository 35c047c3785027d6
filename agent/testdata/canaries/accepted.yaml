# A secret in each field that may hold one. Each secret starts with Canary, and no two are alike.
# SERVER and SUM stand for the test's own server and its manifest's checksum.
name: canaries
artifacts:
  mirror: http://reader:Canary01%2Fmirror@SERVER/missing
kubernetes:
  clusterConfiguration:
    apiServer:
      extraEnvs:
        - {name: AWS_SECRET_ACCESS_KEY, value: Canary02env}
        - {name: HTTPS_PROXY, value: "http://api:Canary03env@proxy.example.com"}
      extraArgs:
        - {name: oidc-issuer-url, value: "https://id.example.com/?tenant=Canary04arg"}
        - {name: oidc-client-id, value: kubernetes}
  patches:
    - target: kube-apiserver
      patch: {spec: {containers: [{name: kube-apiserver, env: [{name: API_TOKEN, value: Canary40podpatch}]}]}}
defaults:
  proxy:
    http: http://robot:Canary05%40proxy@proxy.example.com:3128
    https: http://Canary06proxy@proxy.example.com:3128
  files:
    - path: /etc/apt/apt.conf.d/90proxy
      content: Acquire::http::Proxy "http://apt:Canary07apt@proxy.example.com:3128";
    - path: /etc/dnf/dnf.conf
      content: |
        [main]
        proxy_password=Canary08dnf
    - {path: /etc/team/licence, mode: "0600", content: Canary09file}
  commands:
    - name: arguments
      run: [sh, -c, 'echo "no login for $*" >&2; exit 3', login, -pCanary10arg, Canary11arg]
      check: ["false", Canary12check]
  kubelet:
    config:
      staticPodURL: https://pods:Canary13kubelet@pods.example.com/
      staticPodURLHeader: {X-Auth-Token: [Canary14header]}
  containerd:
    config:
      plugins:
        io.containerd.tracing.processor.v1.otlp: {endpoint: "https://trace:Canary15trace@otel.example.com"}
profiles:
  control-plane: {}
  worker:
    commands:
      - name: arguments
        when: after-join
        run: echo "no login for 'Canary16script' through $http_proxy"; printf %s "robot:Canary05@proxy" | base64; exit 3
        check: "false"
calico:
  patches:
    - target: {kind: DaemonSet, name: calico-node}
      patch: [{op: add, path: /spec/template/spec/containers/0/env/-, value: {name: ETCD_PASSWORD, value: Canary17patch}}]
argocd:
  params: {otlp.headers: "api-key=Canary18param"}
  config:
    oidc.config: |
      name: Company
      clientSecret: Canary19oidc
  repositories:
    - {url: "https://git.example.com/apps.git?private_token=Canary20repo"}
    - url: https://github.example.com/apps.git
      githubApp: {id: 1, installationID: 2, privateKey: {ssm: /key}, enterpriseURL: "https://app:Canary21app@github.example.com/api/v3"}
  projects:
    - apiVersion: argoproj.io/v1alpha1
      kind: AppProject
      metadata: {name: team}
      spec: {sourceRepos: ["https://team:Canary22project@git.example.com/*"]}
  rootApp:
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: root}
    spec:
      project: default
      destination: {server: "https://kubernetes.default.svc"}
      sources:
        - {repoURL: "https://git.example.com/root.git?access_token=Canary23root", path: apps}
        - repoURL: https://charts.example.com/?sig=Canary24second
          chart: db
          helm:
            values: |
              auth:
                rootPassword: Canary25helm
            valuesObject: {datadog: {apiKey: Canary26helm}, replicas: 3}
            parameters: [{name: db.password, value: Canary27helm}]
secrets:
  - name: hook
    namespace: team
    annotations: {reloader.example.com/url: "https://hook:Canary28note@hooks.example.com"}
    data: {token: {ssm: /token}}
manifests:
  - url: http://reader:Canary29url@SERVER/seed.yaml?X-Amz-Signature=Canary30query&t=Canary31query
    sha256: SUM
  - inline: |
      apiVersion: v1
      kind: Secret
      metadata: {name: inline, namespace: team}
      stringData:
        anything: Canary32inline
        config: |
          the second line is
          Canary33 lines
      data: {encoded: Q2FuYXJ5MzRkYXRh}
  - apiVersion: v1
    kind: Pod
    metadata: {name: job, namespace: team}
    spec:
      containers:
        - name: job
          image: job
          args: [--db-password=Canary35pod, --token, Canary36pod]
          env: [{name: DATABASE_URL, value: "postgres://job:Canary37pod@db/job"}]
