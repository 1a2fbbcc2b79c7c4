//! Our types as columns and rows, in place of sqlx's derives, which leave out its `Any` driver.

/// Stores an enum as the given words.
macro_rules! stored_as_text {
    ($name:ident: $($variant:ident = $word:literal),+) => {
        impl sqlx::Type<sqlx::Any> for $name {
            fn type_info() -> sqlx::any::AnyTypeInfo {
                <str as sqlx::Type<sqlx::Any>>::type_info()
            }
        }

        impl sqlx::Encode<'_, sqlx::Any> for $name {
            fn encode_by_ref(
                &self,
                buffer: &mut <sqlx::Any as sqlx::Database>::ArgumentBuffer,
            ) -> std::result::Result<sqlx::encode::IsNull, sqlx::error::BoxDynError> {
                let word = match self {
                    $($name::$variant => $word),+
                };
                <&str as sqlx::Encode<sqlx::Any>>::encode(word, buffer)
            }
        }

        impl sqlx::Decode<'_, sqlx::Any> for $name {
            fn decode(
                value: sqlx::any::AnyValueRef<'_>,
            ) -> std::result::Result<Self, sqlx::error::BoxDynError> {
                match <&str as sqlx::Decode<sqlx::Any>>::decode(value)? {
                    $($word => Ok($name::$variant),)+
                    other => Err(format!("{other:?} is no {}", stringify!($name)).into()),
                }
            }
        }
    };
}

/// Reads a struct from the columns that are named as its fields.
macro_rules! read_by_name {
    ($name:ident: $($field:ident),+) => {
        impl sqlx::FromRow<'_, sqlx::any::AnyRow> for $name {
            fn from_row(row: &sqlx::any::AnyRow) -> sqlx::Result<Self> {
                Ok($name {
                    $($field: sqlx::Row::try_get(row, stringify!($field))?),+
                })
            }
        }
    };
}

pub(super) use {read_by_name, stored_as_text};
