//! `/docs`: Swagger UI over `/openapi.yaml`, from files inside the binary.

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::middleware::map_response;
use axum::response::Response;
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::App;

/// Its buttons call the API, so no other site may frame it.
const POLICY: &str = "default-src 'self'; img-src 'self' data: blob:; \
    style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

pub fn routes() -> Router<App> {
    // The default validator is another host, and the default layout can load any URL.
    let config = Config::from("/openapi.yaml").validator_url("none");
    let pages = SwaggerUi::new("/docs").config(config.use_base_layout());
    Router::from(pages).layer(map_response(async |mut response: Response| {
        let policy = HeaderValue::from_static(POLICY);
        (response.headers_mut()).insert(CONTENT_SECURITY_POLICY, policy);
        response
    }))
}
