#include "bindings/ort/sessions.h"

/// A copy, since it may outlive its session.
struct OrtModelMetadata {
  std::string producer;
  std::string graphName;
  std::string graphDescription;
  std::string domain;
  std::string description;
  int64_t version = 0;
  std::map<std::string, std::string> properties;
};

namespace vmx::ort {
namespace {

template <std::string OrtModelMetadata::* Field>
void defineText(auto& entry) {
  define(entry, [](const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
    *out = copyOf(metadata->*Field, allocator);
  });
}

}  // namespace

void defineMetadata(OrtApi& api) {
  define(api.SessionGetModelMetadata, [](const OrtSession* session, OrtModelMetadata** out) {
    const vmx_metadata& model = session->model->session().metadata();
    OrtModelMetadata copy = {model.producer, model.graph_name,  model.graph_description,
                             model.domain,   model.description, model.version};
    for (size_t i = 0; i < model.property_count; ++i)
      copy.properties[model.property_keys[i]] = model.property_values[i];
    *out = new OrtModelMetadata(std::move(copy));
  });
  defineText<&OrtModelMetadata::producer>(api.ModelMetadataGetProducerName);
  defineText<&OrtModelMetadata::graphName>(api.ModelMetadataGetGraphName);
  defineText<&OrtModelMetadata::graphDescription>(api.ModelMetadataGetGraphDescription);
  defineText<&OrtModelMetadata::domain>(api.ModelMetadataGetDomain);
  defineText<&OrtModelMetadata::description>(api.ModelMetadataGetDescription);
  define(api.ModelMetadataGetVersion, [](const OrtModelMetadata* metadata, int64_t* out) { *out = metadata->version; });
  define(api.ModelMetadataLookupCustomMetadataMap,
         [](const OrtModelMetadata* metadata, OrtAllocator* allocator, const char* key, char** out) {
           *out = metadata->properties.contains(key) ? copyOf(metadata->properties.at(key), allocator) : nullptr;
         });
  define(api.ModelMetadataGetCustomMetadataMapKeys, [](const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                                       char*** out, int64_t* count) {
    *count = std::ssize(metadata->properties);
    char** next = *out = *count == 0 ? nullptr : static_cast<char**>(allocate(allocator, *count * sizeof(char*)));
    for (const auto& [key, value] : metadata->properties) *next++ = copyOf(key, allocator);
  });
  deleteWith(api.ReleaseModelMetadata);
}

}  // namespace vmx::ort
