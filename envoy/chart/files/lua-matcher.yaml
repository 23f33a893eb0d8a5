# Calls skip the script. It does nothing for them, and starting it adds a tenth to their cost.
xds_matcher:
  matcher_list:
    matchers:
    - predicate:
        and_matcher:
          predicate:
          - single_predicate:
              input:
                name: header
                typed_config:
                  "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                  header_name: ":method"
              value_match: { exact: POST }
          - or_matcher:
              predicate:
              - single_predicate:
                  input:
                    name: header
                    typed_config:
                      "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                      header_name: mcp-session-id
                  value_match: { prefix: mcpb }
              - single_predicate:
                  input:
                    name: header
                    typed_config:
                      "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput
                      header_name: mcp-method
                  value_match: { contains: / }
      on_match:
        action:
          name: skip
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.common.matcher.action.v3.SkipFilter
